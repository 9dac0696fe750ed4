-- Keeps unsent prompts from one Neovim to the next: by thread, or before a first turn by folder.

local M = {}

---@param chat treadle.Chat
local function file_of(chat)
  local owner = chat:is_stored() and chat.thread_id or chat.folder
  local state = vim.fn.stdpath('state') --[[@as string]]
  return vim.fs.joinpath(state, 'treadle', 'drafts', vim.fn.sha256(owner))
end

--- Adds to what another Neovim may have left.
---@param chat treadle.Chat
---@param draft string
function M.store(chat, draft)
  local path = file_of(chat)
  vim.fn.mkdir(vim.fs.dirname(path), 'p', '0700')
  local file = assert(io.open(path, 'ab'))
  file:write(draft, '\n\n')
  file:close()
end

--- The draft that was left for this chat, which is then no longer stored.
---@param chat treadle.Chat
---@return string?
function M.take(chat)
  local path = file_of(chat)
  local file = io.open(path, 'rb')
  if file then
    local draft = file:read('*a')
    file:close()
    os.remove(path)
    return vim.trim(draft)
  end
end

return M
