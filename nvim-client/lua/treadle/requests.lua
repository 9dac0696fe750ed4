-- What the server asks of the user. A request waits in its chat until the user decides.
--
-- Dismissing a dialog decides nothing, and no dialog opens unbidden while the user is typing or
-- working elsewhere, where it would catch keys that are meant for something else.

local async = require('treadle.async')
local panel = require('treadle.panel')
local prompt = require('treadle.prompt')
local reading = require('treadle.reading')
local review = require('treadle.review')

local M = {}

-- How long a user takes to notice something new. A request stands in the chat for this long before
-- it opens by itself. A user who was about to type either sees it and stops, or has begun, and then
-- keeps the keyboard.
local WARNING_MS = 500

---@class treadle.Request
---@field dialog treadle.Dialog
---@field params table
---@field id integer|string
---@field reply treadle.Reply
---@field review? treadle.Review
---@field opened? boolean Whether it has been put to the user.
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
  if chat.turn then
    chat:turn_to('Agent', chat.turn)
  end
  chat.transcript:put(key_of(request), view, chat.turn)
end

--- Whether a key comes before the user can have noticed the screen. It is left to be read.
local function is_key_too_soon()
  vim.cmd.redraw()
  return vim.wait(WARNING_MS, function()
    return vim.fn.getchar(1) ~= 0
  end, 10)
end

--- In a proposal, the letters of a message would be commands. So it gives way to a user who began
--- to type as it opened.
---@async
---@param chat treadle.Chat
---@return boolean stayed_open
local function open_unasked(chat)
  local proposal, was_inserting = chat.requests[1].review, vim.fn.mode() == 'i'
  reading.restart()
  M.answer(chat)
  if not (proposal and proposal:is_current() and is_key_too_soon()) then
    return true
  end
  proposal:close()
  vim.api.nvim_feedkeys(was_inserting and 'i' or '', 'in', false)
  return false
end

--- Puts the oldest request to the user if they are looking, and otherwise tells them of it.
---@param chat treadle.Chat
local function offer(chat)
  local request = chat.requests[1]
  display(chat)
  reading.restart()
  async.run(function()
    if panel.has_attention(chat) then
      async.sleep(WARNING_MS)
    end
    if request.opened or chat.requests[1] ~= request then
      return
    end
    local is_open = panel.has_attention(chat) and open_unasked(chat)
    if not is_open and chat.requests[1] == request then
      async.alert('Waiting for you. Use :Treadle answer.', 'WARN')
    end
  end)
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
    if request.applied then
      request.review:discard()
    elseif request.review then
      for _, buffer in ipairs(request.review:abandon()) do
        chat:notice(('What you typed in the proposal is in `:buffer %d`.'):format(buffer))
      end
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

--- What a reply tells the agent in words: a reason, or the answers that are no secrets.
---@param request treadle.Request
---@param result table
---@return string
local function words_of(request, result)
  local words = { vim.tbl_get(result, 'treadle', 'reason') }
  for _, question in ipairs(request.params.questions or {}) do
    local answer = not question.isSecret
      and vim.tbl_get(result, 'answers', question.id, 'answers', 1)
    words[#words + 1] = answer and question.question .. ' ' .. answer or nil
  end
  for name, value in vim.spairs(result.content or {}) do
    local title = request.params.requestedSchema.properties[name].title or name
    local answer = type(value) == 'table' and table.concat(value, ', ') or tostring(value)
    words[#words + 1] = title .. ': ' .. answer
  end
  return table.concat(words, '\n')
end

--- Sends the user's decision, unless the request was withdrawn while they made it.
---@param chat treadle.Chat
---@param request treadle.Request
---@param result table
local function settle(chat, request, result)
  if not vim.list_contains(chat.requests, request) then
    local words = words_of(request, result)
    if words == '' then
      return async.notify('That request is no longer open.')
    end
    prompt.prepend(chat, words)
    return async.notify('That request is no longer open. Your words are in the prompt.')
  end
  if approves(result) and not reading.restart() then
    return async.alert('Too soon to have been read. Use :Treadle answer.', 'WARN')
  end
  if request.review and vim.startswith(result.decision, 'accept') then
    result.treadle, request.applied = { files = request.review:settled() }, true
  end
  if request.review then
    request.review:close()
  end
  request.reply(result)
  M.drop(chat, request.id)
end

---@param chat treadle.Chat
local function oldest(chat)
  return chat.requests[1] or error('Nothing is waiting for an answer.', 0)
end

--- Whether the chat's oldest request is on the screen.
---@param chat treadle.Chat
local function is_in_view(chat)
  local request = oldest(chat)
  return chat.transcript:is_on_screen(key_of(request))
    or request.review and request.review:is_current()
end

--- Puts the oldest request to the user: a proposed change in diff mode first, then its dialog.
---@async
---@param chat treadle.Chat
function M.answer(chat)
  if oldest(chat).review then
    async.leave_insert_mode()
  end
  local request = oldest(chat)
  request.opened = true
  if not is_in_view(chat) then
    reading.restart()
  end
  if not request.review then
    panel.show(chat)
    display(chat)
    chat.transcript:show_end()
  elseif not request.review:is_current() then
    return request.review:open()
  end
  local result, unfinished = request.dialog.ask(request.params, chat)
  local words = words_of(request, unfinished or {})
  if result then
    settle(chat, request, result)
  elseif words ~= '' then
    prompt.prepend(chat, words)
    async.notify('Nothing was sent. Your answers are in the prompt.')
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
