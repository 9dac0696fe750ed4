-- Takes each message from the server to the chat that it concerns.

local async = require('treadle.async')
local buffers = require('treadle.buffers')
local changes = require('treadle.changes')
local chats = require('treadle.chats')
local dialogs = require('treadle.dialogs')
local goal = require('treadle.goal')
local jobs = require('treadle.jobs')
local panel = require('treadle.panel')
local prompt = require('treadle.prompt')
local render = require('treadle.render')
local requests = require('treadle.requests')
local saves = require('treadle.saves')

local M = {}

local CHANGES_FILES =
  { fileChange = true, commandExecution = true, mcpToolCall = true, collabAgentToolCall = true }

-- A running command shows only its last lines, and all of them come again when it completes.
local KEPT_OUTPUT_BYTES = 16384

---@type table<string, fun(chat: treadle.Chat, params: table)>
local IN_CHAT = {}

IN_CHAT['turn/started'] = function(chat, params)
  -- A message that crossed with `thread/closed` has taken the thread back.
  chat.loaded = true
  chat.transcript:remove('server')
  chat.turn = params.turn.id
  chat.turns[#chat.turns + 1] = chat.turn
  chat:save_draft() -- From its first turn on, a draft is the thread's and not the folder's.
  saves.watch()
  chat:status_changed()
  chat:announce('TurnStarted', { turn = chat.turn })
  if chat.stopping then
    async.run_in_background(function()
      prompt.stop(chat)
    end)
  end
end

IN_CHAT['turn/completed'] = function(chat, params)
  local turn = params.turn
  chat.turn, chat.stopping = nil, false
  chat.transcript:remove('retry')
  chat:show_outcome(turn)
  prompt.take_back(chat, function(message)
    return message.turn == turn.id
  end)
  buffers.reload()
  if chat.elsewhere then
    -- The turns from the other server are still missing. Reading them mid-turn would lose text.
    chat:unload()
    async.run_in_background(function()
      chat.load()
      changes.summarize(chat, turn.id)
    end)
  elseif not chat.agent then
    changes.summarize(chat, turn.id)
    jobs.mention(chat)
  end
  chat:status_changed()
  chat:announce('TurnCompleted', { turn = turn.id, status = turn.status })
  if
    not (panel.shows(chat) or goal.is_pursued(chat) or chat.agent)
    and turn.status ~= 'interrupted'
  then
    local failure = turn.error and turn.error.message
    async.alert(failure or 'The turn is done.', failure and 'WARN' or 'INFO')
  end
end

IN_CHAT['item/started'] = function(chat, params)
  chat.transcript:remove('retry')
  chat:withdraw(params.item.clientId)
  chat:show(params.item, params.turnId, true)
end

IN_CHAT['item/completed'] = function(chat, params)
  chat:show(params.item, params.turnId, false)
  if CHANGES_FILES[params.item.type] then
    buffers.reload()
  end
end

---@param append fun(item: table, params: table)
local function delta(append)
  return function(chat, params)
    local open = chat.live[params.turnId .. '/' .. params.itemId]
    if open then
      append(open.item, params)
      chat:show(open.item, open.turn, true)
    end
  end
end

---@param field 'summary'|'content'
local function reasoning_delta(field)
  return delta(function(item, params)
    local parts, position = item[field], params[field .. 'Index'] + 1
    for missing = #parts + 1, position do
      parts[missing] = ''
    end
    parts[position] = parts[position] .. params.delta
  end)
end

IN_CHAT['item/agentMessage/delta'] = delta(function(item, params)
  item.text = item.text .. params.delta
end)
IN_CHAT['item/plan/delta'] = IN_CHAT['item/agentMessage/delta']
IN_CHAT['item/reasoning/summaryTextDelta'] = reasoning_delta('summary')
IN_CHAT['item/reasoning/textDelta'] = reasoning_delta('content')
IN_CHAT['item/commandExecution/outputDelta'] = delta(function(item, params)
  item.aggregatedOutput = ((item.aggregatedOutput or '') .. params.delta):sub(-KEPT_OUTPUT_BYTES)
end)

IN_CHAT['treadle/turn/aside'] = function(chat, params)
  chat:show_aside(params.aside, params.turnId)
end

IN_CHAT['treadle/ports/changed'] = function(chat, params)
  jobs.show_ports(chat, params.open)
end

IN_CHAT['treadle/jobs/changed'] = function(chat)
  if chat.transcript:has('jobs') then
    jobs.mention(chat)
  end
end

IN_CHAT['treadle/hooks/message'] = function(chat, params)
  for _, message in ipairs(chat.outbox) do
    if message.id == params.clientId then
      message.held = params.state ~= 'admitted'
      chat:save_draft()
    end
  end
  prompt.take_back(chat, function(message)
    return message.id == params.clientId and params.state == 'refused'
  end)
end

IN_CHAT['turn/plan/updated'] = function(chat, params)
  chat.transcript:remove(params.turnId .. '/steps')
  chat.transcript:put(params.turnId .. '/steps', render.steps(params), params.turnId)
end

-- A failure that is not retried comes again with the end of the turn.
IN_CHAT['error'] = function(chat, params)
  if params.willRetry then
    chat.transcript:put('retry', render.notice(render.failure(params.error), 'TreadleWarning'))
  end
end

IN_CHAT['warning'] = function(chat, params)
  chat:notice(params.message, 'TreadleWarning')
end

-- Context is for the model, and what a Stop hook tells it comes as an item.
IN_CHAT['hook/completed'] = function(chat, params)
  local event = params.run.eventName
  for _, entry in ipairs(params.run.entries) do
    if entry.kind ~= 'context' and not (entry.kind == 'feedback' and event == 'stop') then
      chat:notice(('Hook (%s): %s'):format(event, entry.text), 'TreadleWarning')
    end
  end
end

IN_CHAT['mcpServer/startupStatus/updated'] = function(chat, params)
  local key = 'mcp/' .. params.name
  if params.status == 'failed' then
    local message = 'The MCP server %s did not start. %s · :Treadle mcp'
    local view = render.notice(message:format(params.name, params.error or ''), 'TreadleWarning')
    chat.transcript:put(key, view)
  elseif params.status == 'ready' then
    chat.transcript:remove(key)
  end
end

IN_CHAT['mcpServer/oauthLogin/completed'] = function(chat, params)
  chat.transcript:remove('mcp/' .. params.name)
  if params.success then
    chat:notice(('Signed in to %s.'):format(params.name))
  else
    chat:notice(
      ('Signing in to %s failed. %s'):format(params.name, params.error or ''),
      'TreadleError'
    )
  end
end

IN_CHAT['thread/tokenUsage/updated'] = function(chat, params)
  chat.usage, chat.cost = params.tokenUsage, params.treadle
  chat:status_changed()
end

IN_CHAT['thread/settings/updated'] = function(chat, params)
  local old, new = chat.settings, params.threadSettings
  if new.model ~= old.model or new.modelProvider ~= old.modelProvider then
    -- It was measured against the other model's window.
    chat.usage = nil
  end
  chat.settings = new
  chat:status_changed()
end

IN_CHAT['thread/goal/updated'] = function(chat, params)
  goal.take(chat, params)
end
IN_CHAT['thread/goal/cleared'] = IN_CHAT['thread/goal/updated']

IN_CHAT['thread/name/updated'] = function(chat, params)
  chat.name = params.threadName
  chat:status_changed()
end

IN_CHAT['thread/closed'] = function(chat)
  local message = 'This thread was opened in another editor or terminal.\n'
    .. 'Your next message or `:Treadle` brings it back, with whatever was added there.'
  chat.transcript:put('server', render.notice(message, 'TreadleWarning'))
  chat.elsewhere = true
  chat:unload()
end

IN_CHAT['thread/status/changed'] = function(chat, params)
  if chat.agent and params.status.type == 'notLoaded' then
    chat.transcript:put('server', render.notice('This sub-agent has been closed.'))
    chat:unload()
  end
end

IN_CHAT['serverRequest/resolved'] = function(chat, params)
  requests.drop(chat, params.requestId)
end

---@type table<string, fun(params: table)>
local GENERAL = {}

GENERAL['warning'] = function(params)
  local chat = chats.all()[1]
  if chat then
    -- The key keeps a warning that is repeated from piling up.
    chat.transcript:put(params.message, render.notice(params.message, 'TreadleWarning'))
  end
  if not (chat and panel.shows(chat)) then
    async.alert(params.message, 'WARN')
  end
end

GENERAL['configWarning'] = function(params)
  GENERAL['warning']({ message = params.summary .. '\n' .. (params.details or '') })
end

GENERAL['account/login/completed'] = function(params)
  if not params.success then
    return GENERAL['warning']({ message = 'Signing in failed. ' .. (params.error or '') })
  end
  for _, chat in ipairs(chats.all()) do
    chat.transcript:remove('login')
  end
  async.notify('Signed in.')
end

---@param method string
---@param params table
function M.notification(method, params)
  local chat = chats.of_thread(params.threadId)
  if chat then
    chat:hear()
  end
  if chat and IN_CHAT[method] then
    IN_CHAT[method](chat, params)
  elseif GENERAL[method] then
    GENERAL[method](params)
  end
end

---@param method string
---@param params table
---@param id integer|string
---@param reply treadle.Reply
function M.request(method, params, id, reply)
  local chat, dialog = chats.of_thread(params.threadId), dialogs.of(method, params)
  if method == 'treadle/buffers/read' then
    reply({ buffers = buffers.unsaved() })
  elseif method == 'treadle/buffers/write' then
    reply({ written = buffers.write(params) })
  elseif chat and dialog then
    requests.add(chat, { dialog = dialog, params = params, id = id, reply = reply })
  else
    reply(nil, ('The Neovim plugin cannot answer %s.'):format(method))
  end
end

---@param reason string
function M.exit(reason)
  if vim.v.exiting ~= vim.NIL then
    return
  end
  for _, chat in ipairs(chats.all()) do
    if chat.loaded then
      if chat.turn and not panel.shows(chat) then
        async.alert(reason, 'WARN')
      end
      requests.drop(chat)
      prompt.settle_outbox(chat)
      local advice = '\nYour next message or `:Treadle restart` resumes this chat.'
      chat.transcript:put('server', render.notice(reason .. advice, 'TreadleError'))
      chat:unload()
    end
  end
  buffers.reload()
end

return M
