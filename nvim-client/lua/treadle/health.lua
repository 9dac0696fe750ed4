-- `:checkhealth treadle`. It talks to the real server, and changes no setting.

local account = require('treadle.account')
local async = require('treadle.async')
local config = require('treadle.config')
local hooks = require('treadle.hooks')
local providers = require('treadle.providers')
local server = require('treadle.server')

local health = vim.health

local M = {}

local PATIENCE_MS = 60000

--- Asks the server about itself.
---@async
---@return { project?: table, provider: string, hooks: integer, lacks_model: boolean }
local function interview()
  local read = server.request('config/read', { cwd = vim.fn.getcwd() })
  local default = vim.iter(server.has('providers') and providers.list() or {}):find(function(each)
    return each.isDefault
  end)
  return {
    project = read.treadle,
    provider = default and default.name or read.config.model_provider or 'openai',
    lacks_model = account.lacks_model(),
    hooks = #vim.tbl_filter(hooks.is_waiting, hooks.list(vim.fn.getcwd())),
  }
end

function M.check()
  health.start('Treadle')
  local problem = config.problem()
  if problem then
    return health.error(problem)
  end
  local answers, failure = async.block(PATIENCE_MS, interview)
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
  if answers.lacks_model then
    health.warn('No model is set up.', { 'Use :Treadle login, or see :help treadle-models.' })
  else
    health.ok(('The model provider is %s.'):format(answers.provider))
  end
  local project = answers.project
  if project then
    health.info(('%s is %s.'):format(project.root, project.trust or 'not yet trusted'))
  end
  if answers.hooks > 0 then
    health.warn('Some hooks are not trusted, and do not run.', { 'Use :Treadle hooks.' })
  end
  health.info('`treadle doctor`, in a shell, checks the sandbox.')
end

return M
