-- The user's file buffers: unsaved ones go to the server, and changed files come back into them.
--
-- Nothing typed is ever overwritten, and text that arrives this way triggers no modeline and no
-- write hook, either of which could run it.

local async = require('treadle.async')
local text = require('treadle.text')

local api = vim.api

local M = {}

local LINE_ENDS = { unix = '\n', dos = '\r\n', mac = '\r' }

---@param buffer integer
local function is_file(buffer)
  return api.nvim_buf_is_loaded(buffer)
    and vim.bo[buffer].buftype == ''
    and vim.startswith(api.nvim_buf_get_name(buffer), '/')
end

---@param buffer integer
local function is_empty(buffer)
  return api.nvim_buf_line_count(buffer) == 1
    and api.nvim_buf_get_lines(buffer, 0, 1, true)[1] == ''
end

--- Runs `action` with `buffer` current and its modelines off.
---@param buffer integer
---@param action fun()
local function without_modelines(buffer, action)
  local modeline = vim.bo[buffer].modeline
  vim.bo[buffer].modeline = false
  local ok, failure = pcall(api.nvim_buf_call, buffer, action)
  vim.bo[buffer].modeline = modeline
  return ok, failure
end

--- The text that saving would write.
---@param buffer integer
---@return string
function M.text(buffer)
  if is_empty(buffer) then
    return ''
  end
  local options = vim.bo[buffer]
  local line_end = LINE_ENDS[options.fileformat]
  local ended = options.endofline or (options.fixendofline and not options.binary)
  return table.concat(api.nvim_buf_get_lines(buffer, 0, -1, true), line_end)
    .. (ended and line_end or '')
end

--- The loaded buffer of a file, by whichever link it was opened.
---@param path string
---@return integer?
function M.find(path)
  local wanted = vim.fn.resolve(path)
  return vim.iter(api.nvim_list_bufs()):find(function(buffer)
    return is_file(buffer) and vim.fn.resolve(api.nvim_buf_get_name(buffer)) == wanted
  end)
end

--- Answers `treadle/buffers/read`.
---@return { path: string, text: string }[]
function M.unsaved()
  local unsaved = {}
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    if is_file(buffer) and vim.bo[buffer].modified then
      local entry = { path = api.nvim_buf_get_name(buffer), text = M.text(buffer) }
      if text.is_utf8(entry.path) and text.is_utf8(entry.text) then
        unsaved[#unsaved + 1] = entry
      end
    end
  end
  return unsaved
end

--- Compares a buffer with its file, with no prompt, and reloads it if that loses nothing.
---@param buffer integer
---@return boolean conflict Whether both have changed.
local function check(buffer)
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
  without_modelines(buffer, function()
    vim.cmd('silent checktime ' .. buffer)
  end)
  api.nvim_del_autocmd(handler)
  return conflict
end

--- Whether the file changed under an unsaved buffer. Neovim says so only once, so it is remembered
--- until the user settles it by writing or reloading.
---@param buffer integer
local function in_conflict(buffer)
  if not vim.b[buffer].treadle_conflict and check(buffer) then
    vim.b[buffer].treadle_conflict = true
    api.nvim_create_autocmd({ 'BufWritePost', 'BufReadPost' }, {
      buffer = buffer,
      once = true,
      callback = function()
        vim.b[buffer].treadle_conflict = nil
      end,
    })
  end
  return vim.b[buffer].treadle_conflict
end

--- Changes only the lines that differ, so that cursors, marks and folds elsewhere stay.
---@param buffer integer
---@param after string
local function edit(buffer, after)
  local options = vim.bo[buffer]
  local line_end = LINE_ENDS[options.fileformat]
  local old = api.nvim_buf_get_lines(buffer, 0, -1, true)
  local new = text.lines((after:gsub(line_end, '\n')))
  local hunks = text.hunks(table.concat(old, '\n') .. '\n', table.concat(new, '\n') .. '\n')
  for hunk in vim.iter(hunks):rev() do
    local start, removed, from, added = unpack(hunk)
    start = removed == 0 and start or start - 1
    local lines = vim.list_slice(new, from, from + added - 1)
    api.nvim_buf_set_lines(buffer, start, start + removed, true, lines)
  end
  if after == '' then
    api.nvim_buf_set_lines(buffer, 0, -1, true, {})
  end
end

--- Answers `treadle/buffers/write`: one undo step and a save, if the buffer is still `before`.
---@param path string
---@param before string
---@param after string
---@return boolean written
function M.write(path, before, after)
  local buffer = M.find(path)
  if not buffer or M.text(buffer) ~= before then
    return false
  end
  local name = vim.fs.basename(path)
  if in_conflict(buffer) then
    async.alert(('%s also changed on disk. Use :w! or :e!.'):format(name), 'WARN')
    return false
  elseif M.text(buffer) ~= before then
    return false
  end
  local written, failure = without_modelines(buffer, function()
    -- Setting 'undolevels' ends an undo step.
    vim.cmd('let &l:undolevels = &l:undolevels')
    local step = vim.fn.undotree().seq_cur
    edit(buffer, after)
    vim.cmd('let &l:undolevels = &l:undolevels')
    local saved, cause = pcall(vim.api.nvim_command, 'silent noautocmd write ++p')
    if not saved then
      vim.cmd('silent undo ' .. step)
      error(cause, 0)
    end
  end)
  if not written then
    async.alert(('%s was not changed: %s'):format(name, text.lines(tostring(failure))[1]), 'WARN')
  end
  return written
end

--- Reloads the buffers whose files have changed, except for unsaved ones.
function M.reload()
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    if is_file(buffer) and not vim.bo[buffer].modified then
      local file = vim.uv.fs_stat(api.nvim_buf_get_name(buffer))
      if file and not is_empty(buffer) then
        check(buffer)
      elseif file and file.type == 'file' and file.size > 0 then
        -- The buffer may be older than its file, for which `:checktime` would prompt.
        without_modelines(buffer, function()
          vim.cmd('silent edit')
        end)
      end
    end
  end
end

return M
