-- What the server asks of the user. A request waits in its chat until the user decides.
--
-- Dismissing a dialog decides nothing, and no dialog opens unbidden while the user is typing or
-- working elsewhere, where it would catch keys that are meant for something else.

local async = require('treadle.async')
local panel = require('treadle.panel')
local review = require('treadle.review')

local M = {}

-- An approval this soon after its request came into view, or after another approval, comes from a
-- key that is held, repeated or meant for something else.
local READING_MS = 750
local reading_since_ms = -math.huge

--- Starts the time for reading afresh, and says whether the last had run out.
---@return boolean
local function restart_reading()
  local previous = reading_since_ms
  reading_since_ms = vim.uv.hrtime() / 1e6
  return reading_since_ms - previous >= READING_MS
end

---@class treadle.Request
---@field dialog treadle.Dialog
---@field params table
---@field id integer|string
---@field reply treadle.Reply
---@field review? treadle.Review
---@field applied? boolean Whether the user's version of the change has gone to the server.

---@param request treadle.Request
local function key_of(request)
  return 'request/' .. request.id
end

--- Shows the oldest request at the end of the chat. The others wait unseen, so that the user does
--- not read one and answer another.
---@param chat treadle.Chat
local function display(chat)
  local request = chat.requests[1]
  local view =
    { lines = request.dialog.describe(request.params, chat), highlight = 'TreadleWarning' }
  chat.transcript:remove(key_of(request))
  chat.transcript:put(key_of(request), view, chat.turn)
end

--- Puts the oldest request to the user if they are looking, and otherwise tells them of it.
---@param chat treadle.Chat
local function offer(chat)
  display(chat)
  restart_reading()
  if panel.has_attention(chat) then
    async.run(function()
      M.answer(chat)
    end)
  else
    async.alert('Waiting for you. Use :Treadle answer.', 'WARN')
  end
end

---@param chat treadle.Chat
---@param request treadle.Request
function M.add(chat, request)
  chat.requests[#chat.requests + 1] = request
  if vim.tbl_get(request.params, 'treadle', 'files', 1) then
    request.review = review.new(chat, request.id, request.params)
  end
  chat:status_changed()
  chat:announce('Waiting', { turn = chat.turn, kind = request.dialog.kind })
  if chat.requests[1] == request then
    offer(chat)
  end
end

--- Forgets one request, or all.
---@param chat treadle.Chat
---@param id? integer|string
function M.drop(chat, id)
  local oldest = chat.requests[1]
  chat.requests = vim.tbl_filter(function(request)
    if id and request.id ~= id then
      return true
    end
    chat.transcript:remove(key_of(request))
    if request.review then
      for _, buffer in ipairs(request.applied and {} or request.review:rescue()) do
        chat:notice(('What you typed in the proposal is in `:buffer %d`.'):format(buffer))
      end
      request.review:discard()
    end
    return false
  end, chat.requests)
  chat:status_changed()
  if chat.requests[1] and chat.requests[1] ~= oldest then
    offer(chat)
  end
end

--- Whether a reply lets something be done, as opposed to refusing or filling in answers.
---@param result table
local function approves(result)
  if result.decision then
    return result.decision ~= 'decline' and result.decision ~= 'cancel'
  end
  return result.action == 'accept' and vim.tbl_isempty(result.content or {})
end

--- Sends the user's decision, unless the request was withdrawn while they made it.
---@param chat treadle.Chat
---@param request treadle.Request
---@param result table
local function settle(chat, request, result)
  if not vim.list_contains(chat.requests, request) then
    return async.notify('That request is no longer open.')
  end
  if approves(result) and not restart_reading() then
    return async.alert('Too soon to have been read. Use :Treadle answer.', 'WARN')
  end
  if request.review and vim.startswith(result.decision, 'accept') then
    result.treadle, request.applied = { files = request.review:settled() }, true
  end
  request.reply(result)
  M.drop(chat, request.id)
end

---@param chat treadle.Chat
local function oldest(chat)
  return chat.requests[1] or error('Nothing is waiting for an answer.', 0)
end

--- Whether this tab page shows the chat's oldest request.
---@param chat treadle.Chat
local function is_in_view(chat)
  local proposal = oldest(chat).review
  return panel.shows(chat) or proposal and proposal:is_current()
end

--- Puts the oldest request to the user: a proposed change in diff mode first, then its dialog.
---@async
---@param chat treadle.Chat
function M.answer(chat)
  if oldest(chat).review then
    async.leave_insert_mode()
  end
  local request = oldest(chat)
  if not is_in_view(chat) then
    restart_reading()
  end
  if not request.review then
    panel.show(chat)
    display(chat)
    chat.transcript:show_end()
  elseif not request.review:is_current() then
    return request.review:open()
  end
  local result = request.dialog.ask(request.params, chat)
  if result then
    settle(chat, request, result)
  end
end

--- Accepts or declines the oldest request with no dialog. One that is out of sight is not accepted
--- but shown.
---@async
---@param chat treadle.Chat
---@param verdict 'accept'|'decline'
---@param reason? string Why it is declined, for the agent.
function M.decide(chat, verdict, reason)
  local request = oldest(chat)
  local may_decide = verdict == 'decline' or is_in_view(chat)
  local result = may_decide and request.dialog.outright(request.params, verdict)
  if result and reason and result.answers then
    error('A question takes an answer, not a reason. Use :Treadle answer.', 0)
  elseif result then
    result.treadle = reason and { reason = reason }
    settle(chat, request, result)
  else
    M.answer(chat)
  end
end

return M
