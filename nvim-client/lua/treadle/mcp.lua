-- `:Treadle mcp`: the state of the thread's MCP servers, signing in to one, and starting them anew.

local async = require('treadle.async')
local render = require('treadle.render')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

local STATES = { authenticationRequired = 'needs you to sign in', disabled = 'off' }

local function describe(status)
  local state = STATES[status.runtimeStatus] or status.runtimeStatus or 'not started'
  local tools = status.runtimeStatus == 'connected'
    and text.count(vim.tbl_count(status.tools), 'tool')
  local detail = tools or status.runtimeStatus == 'failed' and status.toolsError
  return text.label(
    ('%s · %s%s'):format(status.name, state, detail and ' · ' .. detail or ''),
    120
  )
end

---@async
---@param chat treadle.Chat
---@param name string
local function sign_in(chat, name)
  local address = chat:request('mcpServer/oauth/login', { name = name }).authorizationUrl
  -- The address comes from the MCP server, and any other kind could start a program.
  if not address:match('^https?://') then
    error(('%s gave no web address to sign in at.'):format(text.label(name)), 0)
  end
  chat.transcript:put('mcp/' .. name, render.notice('Finish signing in at\n' .. address))
  vim.ui.open(address)
end

---@async
---@param chat treadle.Chat
function M.manage(chat)
  chat.load()
  local query = { threadId = chat.thread_id, detail = 'toolsAndAuthOnly' }
  local choices = vim.tbl_map(function(status)
    return { label = describe(status), value = status }
  end, server.list('mcpServerStatus/list', query))
  if #choices == 0 then
    return async.notify('No MCP server is configured.')
  end
  local status = async.select('MCP servers', choices)
  if not status then
    return
  end
  local actions =
    { { label = 'Read the config again, and retry those that failed', value = 'reload' } }
  if status.authStatus == 'notLoggedIn' or status.authStatus == 'oAuth' then
    table.insert(actions, 1, { label = 'Sign in, in a browser', value = 'login' })
  end
  local action = async.select(describe(status), actions)
  if action == 'login' then
    sign_in(chat, status.name)
  elseif action then
    server.request('config/mcpServer/reload')
  end
end

return M
