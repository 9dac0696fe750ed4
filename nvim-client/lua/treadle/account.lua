-- Signing in to OpenAI.

local async = require('treadle.async')
local render = require('treadle.render')
local server = require('treadle.server')

local M = {}

--- Whether the provider for new threads lacks a key.
---@async
---@return boolean
function M.lacks_model()
  server.start()
  if server.has('providers') then
    return vim.iter(server.request('treadle/provider/list').data):any(function(provider)
      return provider.isDefault and provider.state ~= 'ready'
    end)
  end
  local status = server.request('account/read')
  return status.requiresOpenaiAuth and not status.account
end

--- Says in the chat how to get a model, if there is none yet.
---@async
---@param chat treadle.Chat
function M.advise(chat)
  if not chat:is_stored() and M.lacks_model() then
    local advice = 'No model is set up yet. Use `:Treadle login`.'
    chat.transcript:put('login', render.notice(advice, 'TreadleWarning'))
  end
end

--- Begins to sign in with ChatGPT. The server says when the browser has finished.
---@async
---@param chat treadle.Chat
function M.sign_in(chat)
  local address = server.request('account/login/start', { type = 'chatgpt' }).authUrl
  local moving = chat.loaded and chat.settings.modelProvider ~= 'openai'
  chat.transcript:put('login', render.notice('Finish signing in at\n' .. address))
  if moving then
    chat:notice('Then `:Treadle provider openai` moves this thread there.')
  end
  vim.ui.open(address)
end

---@async
---@param chat treadle.Chat
function M.login(chat)
  local way = async.select('How will you reach a model?', {
    { label = 'Sign in with ChatGPT, in a browser', value = 'chatgpt' },
    { label = 'Enter an OpenAI API key', value = 'apiKey' },
  })
  if way == 'apiKey' then
    local key = async.secret('API key:')
    if key then
      server.request('account/login/start', { type = way, apiKey = vim.trim(key) })
    end
  elseif way then
    M.sign_in(chat)
  end
end

return M
