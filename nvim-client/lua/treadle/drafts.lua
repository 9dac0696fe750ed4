-- Keeps unsent prompts from one Neovim to the next: by thread, or before a first turn by folder.
--
-- A draft is saved at every change, so that a crash loses none of it. Its file is named for the
-- Neovim that holds it, and no other takes it while that one runs.

local async = require('treadle.async')

local M = {}

local LEFT = '.left' -- Ends the name once its Neovim has quit, since a process id is used again.

-- Starts a first line that lists, in JSON, the messages in the draft that a server may have stored.
local UNCONFIRMED = '\0unconfirmed '

---@type table<treadle.Chat, string> The files that this Neovim holds.
local held = {}
local has_warned = false

---@param chat treadle.Chat
---@return string folder
---@return string owner The start of the name of each of the chat's files.
local function place_of(chat)
  local state = vim.fn.stdpath('state') --[[@as string]]
  local owner = chat:is_stored() and chat.thread_id or chat.folder
  return vim.fs.joinpath(state, 'treadle', 'drafts'), vim.fn.sha256(owner)
end

---@param path string
---@param draft string
local function replace(path, draft)
  local folder = vim.fs.dirname(path)
  vim.fn.mkdir(folder, 'p', '0700')
  local unfinished = vim.fs.joinpath(folder, 'writing-' .. vim.fn.getpid())
  local file = assert(io.open(unfinished, 'wb'))
  local written, reason = file:write(draft)
  assert(file:close())
  assert(written, reason)
  assert(os.rename(unfinished, path))
end

--- Whether the server has yet to store a message, which until then is kept with the draft.
---@param message treadle.Message
---@return boolean
function M.is_unstored(message)
  return message.held or not message.turn
end

--- Replaces what was saved for the chat. An empty draft leaves no file.
---@param chat treadle.Chat
---@param draft string
---@param unconfirmed table<string, string> Messages in it, by id.
---@param is_quitting? boolean
function M.save(chat, draft, unconfirmed, is_quitting)
  local path
  if draft ~= '' then
    local folder, owner = place_of(chat)
    local name = ('%s.%d.%d'):format(owner, vim.fn.getpid(), chat.number)
    path = vim.fs.joinpath(folder, name .. (is_quitting and LEFT or ''))
    local heading = next(unconfirmed) and UNCONFIRMED .. vim.json.encode(unconfirmed) .. '\n' or ''
    local saved, reason = pcall(replace, path, heading .. draft)
    if not saved then
      if not has_warned then
        has_warned = true
        async.alert('The prompt cannot be saved. ' .. reason, 'WARN')
      end
      return
    end
  end
  if held[chat] and held[chat] ~= path then
    os.remove(held[chat])
  end
  held[chat] = path
end

---@param path string
---@return boolean
local function is_in_use(path)
  local pid = tonumber(path:match('%.(%d+)%.%d+$'))
  if pid == vim.fn.getpid() then
    return vim.tbl_contains(held, path)
  end
  return pid ~= nil and vim.uv.kill(pid, 0) == 0
end

--- All that was left for this chat, which is then no longer saved.
---@param chat treadle.Chat
---@return string draft
---@return table<string, string> unconfirmed
function M.take(chat)
  local folder, owner = place_of(chat)
  local found, unconfirmed = {}, {}
  for name in vim.fs.dir(folder) do
    local path = vim.fs.joinpath(folder, name)
    local file = vim.startswith(name, owner) and not is_in_use(path) and io.open(path, 'rb')
    if file then
      local draft = file:read('*a')
      if vim.startswith(draft, UNCONFIRMED) then
        local listed
        listed, draft = draft:match('(.-)\n(.*)', #UNCONFIRMED + 1)
        unconfirmed = vim.tbl_extend('force', unconfirmed, vim.json.decode(listed))
      end
      found[#found + 1] = draft
      file:close()
      os.remove(path)
    end
  end
  return table.concat(found, '\n\n'), unconfirmed
end

return M
