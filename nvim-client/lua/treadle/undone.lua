-- Which turns of a thread the user has undone, in that order. The server does not say, so the list
-- is kept in a file, where it outlasts this Neovim.

local M = {}

---@param chat treadle.Chat
local function file_of(chat)
  local state = vim.fn.stdpath('state') --[[@as string]]
  return vim.fs.joinpath(state, 'treadle', 'undone', assert(chat.thread_id))
end

---@param chat treadle.Chat
---@return string[]
function M.turns(chat)
  local file = file_of(chat)
  return vim.uv.fs_stat(file) and vim.fn.readfile(file) or {}
end

---@param chat treadle.Chat
---@param turn string
---@param is_undone boolean
function M.mark(chat, turn, is_undone)
  local turns = vim.tbl_filter(function(other)
    return other ~= turn
  end, M.turns(chat))
  turns[#turns + 1] = is_undone and turn or nil
  local file = file_of(chat)
  vim.fn.mkdir(vim.fs.dirname(file), 'p')
  vim.fn.writefile(turns, file)
end

return M
