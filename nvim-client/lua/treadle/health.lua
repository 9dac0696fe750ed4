-- `:checkhealth treadle`. It talks to the real server, and changes no setting.

local async = require('treadle.async')
local config = require('treadle.config')
local server = require('treadle.server')

local health = vim.health

local M = {}

local PATIENCE_MS = 60000

--- Asks the server about itself. The health report has to be written before `check` returns.
---@return { config: table, account: table }? answers
---@return string? failure
local function interview()
  local answers, failure, done = nil, 'The server did not answer.', false
  async.run(function()
    answers = {
      config = server.request('config/read', { cwd = vim.fn.getcwd() }),
      account = server.request('account/read'),
    }
  end, function(cause)
    failure, done = cause, true
  end)
  vim.wait(PATIENCE_MS, function()
    return done
  end)
  return answers, failure
end

function M.check()
  health.start('Treadle')
  local problem = config.problem()
  if problem then
    return health.error(problem)
  end
  local answers, failure = interview()
  if not answers then
    return health.error(
      assert(failure),
      { 'See :Treadle log, or run `treadle doctor` in a shell.' }
    )
  end
  local greeting = assert(server.greeting())
  local executable = vim.fn.exepath(config.get().cmd[1])
  health.ok(('%s answers as %s'):format(executable, greeting.userAgent:match('%S+$')))
  if greeting.treadle then
    health.ok('Hunk review, undo and unsaved buffers are on.')
  else
    health.warn('This server has no hunk review, undo or unsaved buffers.')
  end
  if answers.account.requiresOpenaiAuth and not answers.account.account then
    health.warn('No model is set up.', { 'Use :Treadle login, or see :help treadle-models.' })
  else
    health.ok('The model provider is ' .. (answers.config.config.model_provider or 'openai') .. '.')
  end
  local project = answers.config.treadle
  if project then
    health.info(('%s is %s.'):format(project.root, project.trust or 'not yet trusted'))
  end
  health.info('`treadle doctor`, in a shell, checks the sandbox.')
end

return M
