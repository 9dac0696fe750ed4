-- How a file buffer stands to its file: what that held when the buffer was loaded or saved, and
-- whether it has changed since. With the first, the server can merge the two.

local text = require('treadle.text')

local api = vim.api

local M = {}

local LARGEST_BASE_BYTES = 8 * 1024 * 1024

---@class treadle.Base
---@field writes integer How often the buffer had been written. It shows a `:noautocmd write`.
---@field text? string Nil unless the file was UTF-8 text.
---@field outdated? boolean Whether the file is known to have changed since.

---@type table<integer, treadle.Base>
local bases = {}

--- Runs `action` with `buffer` current and its modelines off.
---@param buffer integer
---@param action fun()
function M.without_modelines(buffer, action)
  local modeline = vim.bo[buffer].modeline
  vim.bo[buffer].modeline = false
  local ok, failure = pcall(api.nvim_buf_call, buffer, action)
  vim.bo[buffer].modeline = modeline
  return ok, failure
end

--- The text of a buffer's file. The server may read other encodings than UTF-8 differently.
---@param buffer integer
---@return string?
local function read(buffer)
  local path = api.nvim_buf_get_name(buffer)
  local status = vim.uv.fs_stat(path)
  local is_small = status and status.type == 'file' and status.size <= LARGEST_BASE_BYTES
  local file = is_small and io.open(path, 'rb')
  if file then
    local content = file:read('*a'):gsub('^\239\187\191', '')
    file:close()
    return text.is_utf8(content) and not content:find('%z') and content or nil
  end
end

--- Compares a buffer with its file, with no prompt, and reloads it if that loses nothing.
---@param buffer integer
---@return boolean conflict Whether both have changed. Neovim says so only once.
function M.check(buffer)
  local conflict = false
  local handler = api.nvim_create_autocmd('FileChangedShell', {
    buffer = buffer,
    callback = function()
      conflict = vim.v.fcs_reason == 'conflict'
      vim.v.fcs_choice = vim.v.fcs_reason == 'changed' and 'edit'
        or (vim.v.fcs_reason ~= 'deleted' and not vim.bo[buffer].modified) and 'reload'
        or ''
    end,
  })
  M.without_modelines(buffer, function()
    vim.cmd('silent checktime ' .. buffer)
  end)
  api.nvim_del_autocmd(handler)
  return conflict
end

---@param buffer integer
local function writes_of(buffer)
  return vim.fn.undotree(buffer).save_last
end

--- Notes that a buffer has just been read from its file or written to it.
---@param buffer integer
function M.remember(buffer)
  bases[buffer] = { writes = writes_of(buffer), text = read(buffer) }
end

--- Where no load or save was seen, the file is the base, unless Neovim knows it to have changed.
---@param buffer integer
---@return treadle.Base
function M.base(buffer)
  local known = bases[buffer]
  if not known or known.writes ~= writes_of(buffer) then
    if M.check(buffer) then
      bases[buffer] = { writes = writes_of(buffer), outdated = true }
    else
      M.remember(buffer)
    end
  end
  return bases[buffer]
end

--- Whether saving a buffer would erase nothing that is only in its file.
---@param buffer integer
---@param merged? string The text of the file that the server has merged into the buffer's.
---@return boolean
function M.may_overwrite(buffer, merged)
  local base = M.base(buffer)
  if base.text and vim.uv.fs_stat(api.nvim_buf_get_name(buffer)) then
    return read(buffer) == (merged or base.text)
  end
  base.outdated = base.outdated or M.check(buffer)
  return not (base.outdated or merged)
end

--- Follows loads and saves from now on.
function M.watch()
  local group = api.nvim_create_augroup('treadle.disk', {})
  api.nvim_create_autocmd({ 'BufReadPost', 'BufWritePost' }, {
    group = group,
    callback = function(event)
      -- `:write other.txt` leaves the buffer's own file alone.
      if event.match == api.nvim_buf_get_name(event.buf) then
        M.remember(event.buf)
      end
    end,
  })
  api.nvim_create_autocmd({ 'BufUnload', 'BufFilePost' }, {
    group = group,
    callback = function(event)
      bases[event.buf] = nil
    end,
  })
end

return M
