-- The chats of this Neovim, and which of them a command means.

local Chat = require('treadle.chat')

local M = {}

---@type treadle.Chat[] The most recently shown first.
local chats = {}
local last_number = 0

---@type table<integer, { chat: treadle.Chat, cwd: string }> By tab page: its latest chat.
local shown = {}

---@return treadle.Chat[]
function M.all()
  return chats
end

---@param cwd string
---@param thread_id? string
---@return treadle.Chat
function M.add(cwd, thread_id)
  last_number = last_number + 1
  table.insert(chats, 1, Chat.new(last_number, cwd, thread_id))
  return chats[1]
end

---@param chat treadle.Chat
function M.remove(chat)
  chats = vim.tbl_filter(function(other)
    return other ~= chat
  end, chats)
end

--- Notes that this tab page shows the chat.
---@param chat treadle.Chat
function M.prefer(chat)
  shown[vim.api.nvim_get_current_tabpage()] = { chat = chat, cwd = vim.fn.getcwd() }
  M.remove(chat)
  table.insert(chats, 1, chat)
end

---@param thread_id? string
---@return treadle.Chat?
function M.of_thread(thread_id)
  return thread_id
    and vim.iter(chats):find(function(chat)
      return chat.thread_id == thread_id
    end)
end

--- The chat whose transcript, prompt or review a buffer is.
---@param buffer integer
---@return treadle.Chat?
function M.of_buffer(buffer)
  local number = vim.api.nvim_buf_get_name(buffer):match('^treadle://%a+/(%d+)')
  return number
    and vim.iter(chats):find(function(chat)
      return chat.number == tonumber(number)
    end)
end

---@param chat treadle.Chat
local function holds_working_directory(chat)
  local cwd = vim.fn.getcwd() .. '/'
  return chat:name_of(cwd) ~= cwd
end

--- The chat that this tab page showed last, unless the user has since left its folder.
---@return treadle.Chat?
local function of_tab_page()
  local last = shown[vim.api.nvim_get_current_tabpage()]
  if last and vim.list_contains(chats, last.chat) then
    return (last.cwd == vim.fn.getcwd() or holds_working_directory(last.chat)) and last.chat or nil
  end
end

--- The chat of the current buffer, or of this tab page, or else the working directory's latest.
---@return treadle.Chat?
function M.find()
  return M.of_buffer(0) or of_tab_page() or vim.iter(chats):find(holds_working_directory)
end

--- Like `find`, but makes a chat if there is none.
---@return treadle.Chat
function M.current()
  return M.find() or M.add(vim.fn.getcwd())
end

--- The state of the chat that most needs the user.
---@return string
function M.status()
  for _, state in ipairs({ 'waiting', 'working', 'idle' }) do
    for _, chat in ipairs(chats) do
      if chat:state() == state then
        return 'Treadle: ' .. state
      end
    end
  end
  return ''
end

return M
