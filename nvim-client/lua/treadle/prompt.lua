-- The prompt buffer, and sending what it holds. A message that does not arrive goes back into it.

local async = require('treadle.async')
local completion = require('treadle.completion')
local context = require('treadle.context')
local drafts = require('treadle.drafts')
local render = require('treadle.render')
local scratch = require('treadle.scratch')
local text = require('treadle.text')

local api = vim.api

local M = {}

--- Keeps a copy of the draft in the chat and on disk. `:bdelete`, `:edit` and a terminal that closes
--- all empty a buffer like this with no warning.
---@param chat treadle.Chat
---@param buffer integer
local function guard_draft(chat, buffer)
  api.nvim_buf_attach(buffer, false, {
    on_lines = function()
      chat.typed = api.nvim_buf_get_lines(buffer, 0, -1, true)
      chat:save_draft()
    end,
  })
  if chat.typed then
    return scratch.write(buffer, chat.typed)
  end
  local draft, unconfirmed = drafts.take(chat)
  chat.unconfirmed = vim.tbl_extend('force', chat.unconfirmed, unconfirmed)
  scratch.write(buffer, text.lines(draft))
  chat:confirm_messages()
end

--- The chat's prompt buffer, which is made if need be.
---@param chat treadle.Chat
---@return integer
function M.open(chat)
  if not scratch.exists(chat.prompt) then
    chat.prompt = scratch.create('prompt/' .. chat.number, 'markdown')
    completion.attach(chat, chat.prompt)
    guard_draft(chat, chat.prompt)
    api.nvim_create_autocmd('BufReadCmd', {
      buffer = chat.prompt,
      callback = function(event)
        guard_draft(chat, event.buf)
        vim.bo[event.buf].filetype = 'markdown'
      end,
    })
  end
  return chat.prompt
end

---@param chat treadle.Chat
---@return string
function M.draft(chat)
  return vim.trim(table.concat(chat.typed or {}, '\n'))
end

--- Replaces the draft. Undo brings the old one back.
---@param chat treadle.Chat
---@param draft string
function M.set(chat, draft)
  local buffer = M.open(chat)
  -- Setting 'undolevels' ends an undo step.
  vim.bo[buffer].undolevels = vim.bo[buffer].undolevels
  api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split(draft, '\n', { plain = true }))
end

--- Adds a paragraph to the draft.
---@param chat treadle.Chat
---@param paragraph string
function M.append(chat, paragraph)
  M.open(chat)
  local draft = M.draft(chat)
  M.set(chat, (draft ~= '' and paragraph ~= '' and draft .. '\n\n' or draft) .. paragraph)
end

--- Puts a paragraph above the draft. A cursor there stays with the text that is being typed.
---@param chat treadle.Chat
---@param paragraph string
function M.prepend(chat, paragraph)
  local buffer = M.open(chat)
  if M.draft(chat) ~= '' then
    return api.nvim_buf_set_lines(buffer, 0, 0, true, text.lines(paragraph .. '\n\n'))
  end
  M.set(chat, paragraph)
  local last = api.nvim_buf_line_count(buffer)
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    api.nvim_win_set_cursor(window, { last, #paragraph })
  end
end

--- Returns the chosen messages, which the agent has not seen, to the prompt.
---@param chat treadle.Chat
---@param chosen fun(message: treadle.Message): boolean
function M.take_back(chat, chosen)
  for message in vim.iter(vim.list_slice(chat.outbox)):rev() do
    if chosen(message) then
      M.prepend(chat, assert(chat:withdraw(message.id)))
    end
  end
end

--- Empties the outbox when the server has ended. A message that it has stored in the thread would go
--- twice if it also came back to the prompt.
---@param chat treadle.Chat
function M.settle_outbox(chat)
  for _, message in ipairs(chat.outbox) do
    chat.unconfirmed[message.id] = drafts.is_unstored(message) and message.draft or nil
  end
  M.take_back(chat, drafts.is_unstored)
  for _, message in ipairs(vim.list_slice(chat.outbox)) do
    chat:withdraw(message.id)
    chat:notice('Sent: ' .. text.label(message.draft, 60))
  end
end

--- Stores what has not been sent, as Neovim exits.
---@param chat treadle.Chat
function M.preserve(chat)
  M.settle_outbox(chat)
  chat:save_draft(true)
end

--- Starts a turn, or steers the one that is running.
---@param chat treadle.Chat
---@param draft string
---@param cursor? string Goes after the draft, but not back into the prompt with it.
function M.send(chat, draft, cursor)
  local id = ('nvim-%d-%.0f'):format(vim.fn.getpid(), vim.uv.hrtime())
  local message = { id = id, draft = draft }
  chat.outbox[#chat.outbox + 1] = message
  chat:save_draft()
  chat.transcript:remove('failure')
  chat.transcript:put(id, render.notice('Sending: ' .. text.label(draft, 60)))
  chat.transcript:show_end()
  chat:status_changed()
  async.run(function()
    chat.load()
    local input = context.inputs(chat, draft)
    input[#input + 1] = cursor and { type = 'text', text = cursor }
    local params = { input = input, clientUserMessageId = id }
    message.turn = chat:request('turn/start', params).turn.id
    chat:save_draft()
  end, function(failure)
    if failure then
      chat.stopping = false
      M.take_back(chat, function(other)
        return other == message
      end)
      chat.transcript:put('failure', render.notice('Not sent. ' .. failure, 'TreadleError'))
    end
  end)
end

--- Stops the turn, or the one that is about to start.
---@async
---@param chat treadle.Chat
function M.stop(chat)
  if not chat.turn and #chat.outbox == 0 then
    -- An MCP server may ask for something between turns.
    local waits = #chat.requests > 0
    return async.notify(
      waits and 'No turn is running. Use :Treadle decline.' or 'Nothing is running.'
    )
  end
  for _, request in ipairs(chat.requests) do
    if request.review then
      request.review:close()
    end
  end
  chat.stopping = not chat.turn
  if chat.turn then
    chat:request('turn/interrupt', { turnId = chat.turn })
  end
end

return M
