-- Signing in to the model provider.

local async = require('treadle.async')
local render = require('treadle.render')
local server = require('treadle.server')

local M = {}

--- Says in the chat how to get a model, if there is none yet.
---@async
---@param chat treadle.Chat
function M.advise(chat)
  local status = server.request('account/read')
  if status.requiresOpenaiAuth and not status.account then
    local advice = 'No model is set up yet. Use `:Treadle login`.'
    chat.transcript:put('login', render.notice(advice, 'TreadleWarning'))
  end
end

---@async
---@param chat treadle.Chat
function M.login(chat)
  local way = async.select('How will you reach a model?', {
    { label = 'Sign in with ChatGPT, in a browser', value = 'chatgpt' },
    { label = 'Enter an OpenAI API key', value = 'apiKey' },
    { label = 'Use a local model or another provider', value = 'other' },
  })
  if way == 'other' then
    vim.cmd('stopinsert | help treadle-models')
  elseif way == 'apiKey' then
    local key = async.secret('API key:')
    if key then
      server.request('account/login/start', { type = way, apiKey = vim.trim(key) })
    end
  elseif way then
    local address = server.request('account/login/start', { type = way }).authUrl
    chat.transcript:put('login', render.notice('Finish signing in at\n' .. address))
    vim.ui.open(address)
  end
end

return M
