-- The user's file buffers: unsaved ones go to the server, and changed files come back into them.
--
-- Nothing typed is ever overwritten, and text that arrives this way triggers no modeline and no
-- write hook, either of which could run it.

local async = require('treadle.async')
local disk = require('treadle.disk')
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
---@return { path: string, text: string, base?: string }[]
function M.unsaved()
  local unsaved = {}
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    if is_file(buffer) and vim.bo[buffer].modified then
      local entry = { path = api.nvim_buf_get_name(buffer), text = M.text(buffer) }
      if text.is_utf8(entry.path) and text.is_utf8(entry.text) then
        entry.base = disk.base(buffer).text
        unsaved[#unsaved + 1] = entry
      end
    end
  end
  return unsaved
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

--- Why a buffer cannot be saved with this text, if it cannot.
---@param buffer integer
---@param write treadle.BufferWrite
---@return string?
local function obstacle(buffer, write)
  local encoding = vim.bo[buffer].fileencoding
  if not disk.may_overwrite(buffer, write.disk) then
    return 'also changed on disk. Use :w! or :e!.'
  elseif
    vim.bo[buffer].readonly or vim.uv.fs_stat(write.path) and vim.fn.filewritable(write.path) == 0
  then
    return 'is read-only, so it was not changed.'
  elseif encoding == 'latin1' and write.after:find('[\196-\244]') then
    -- Neovim would save a stand-in for each such character, where other encodings make it refuse.
    return 'was not changed: Latin-1 lacks a character of the edit.'
  end
end

---@class treadle.BufferWrite
---@field path string
---@field before string
---@field after string
---@field disk? string The file's text, if it has changed under the buffer. `after` has merged it in.

--- Answers `treadle/buffers/write`: one undo step and a save, if the buffer is still `before`.
---@param write treadle.BufferWrite
---@return boolean written
function M.write(write)
  local buffer = M.find(write.path)
  if not buffer or M.text(buffer) ~= write.before then
    return false
  end
  local name, problem = vim.fs.basename(write.path), obstacle(buffer, write)
  if problem then
    async.alert(name .. ' ' .. problem, 'WARN')
    return false
  elseif M.text(buffer) ~= write.before then
    return false -- Comparing it with its file has reloaded it.
  end
  local written, failure = disk.without_modelines(buffer, function()
    -- Setting 'undolevels' ends an undo step.
    vim.cmd('let &l:undolevels = &l:undolevels')
    local step = vim.fn.undotree().seq_cur
    edit(buffer, write.after)
    vim.cmd('let &l:undolevels = &l:undolevels')
    local saved, cause = pcall(vim.api.nvim_command, 'silent noautocmd write! ++p')
    if not saved then
      vim.cmd('silent undo ' .. step)
      error(cause, 0)
    end
  end)
  if written then
    disk.remember(buffer)
  else
    async.alert(('%s was not changed: %s'):format(name, text.lines(tostring(failure))[1]), 'WARN')
  end
  return written
end

--- In Insert mode Neovim leaves a diff's folds as they are, and a new change would stay inside one.
local function refold_diffs()
  local window = vim.iter(api.nvim_tabpage_list_wins(0)):find(function(each)
    return vim.wo[each].diff and each ~= api.nvim_get_current_win()
  end)
  if window and vim.fn.mode() == 'i' then
    api.nvim_win_call(window, function()
      vim.cmd.normal({ vim.keycode('<Cmd>diffupdate<CR>'), bang = true })
    end)
  end
end

--- Reloads the buffers whose files have changed, except for unsaved ones.
function M.reload()
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    if is_file(buffer) and not vim.bo[buffer].modified then
      local file = vim.uv.fs_stat(api.nvim_buf_get_name(buffer))
      if file and not is_empty(buffer) then
        disk.check(buffer)
      elseif file and file.type == 'file' and file.size > 0 then
        -- The buffer may be older than its file, for which `:checktime` would prompt.
        disk.without_modelines(buffer, function()
          vim.cmd('silent edit')
        end)
      end
    end
  end
  refold_diffs()
end

--- Begins to follow the files that buffers are based on, starting with those that are open now.
function M.watch()
  disk.watch()
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    if is_file(buffer) then
      disk.base(buffer)
    end
  end
end

return M
