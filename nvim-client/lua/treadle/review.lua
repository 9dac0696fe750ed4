-- A proposed change in diff mode, in a tab page of its own. On the left is the file as it is; the
-- right side is what will be written, and the user may change it in any way before accepting.
--
-- A file that the user leaves alone is accepted byte for byte as proposed.

local async = require('treadle.async')
local config = require('treadle.config')
local scratch = require('treadle.scratch')
local text = require('treadle.text')

local api = vim.api

local M = {}

---@class treadle.ChangedFile
---@field path string
---@field before? string Nil if the file is absent or binary.
---@field after? string
---@field binary? boolean
---@field moved_from? string For a rename, whose `before` is then that file's text.

---@class treadle.Review
---@field private chat treadle.Chat
---@field private name string
---@field private files treadle.ChangedFile[]
---@field private buffers table<string, table<integer, integer>> By side, then by file.
---@field private position integer
---@field private tab? integer
---@field private origin? integer The window to go back to.
local Review = {}
Review.__index = Review

---@param content string
local function is_dos(content)
  return content:find('\r\n') ~= nil and not content:gsub('\r\n', ''):find('\n')
end

--- A file's text as a buffer would hold it.
---@param content? string
---@return string[]
function M.lines(content)
  content = content or ''
  return text.lines(is_dos(content) and (content:gsub('\r\n', '\n')) or content)
end

--- The text that the user's lines stand for, in the style of the file. `vim.NIL` is no file.
---@param file treadle.ChangedFile
---@param lines string[]
function M.text_of(file, lines)
  if vim.deep_equal(lines, M.lines(file.before)) then
    return file.before or vim.NIL
  end
  local model = file.after or file.before or ''
  local line_end = is_dos(model) and '\r\n' or '\n'
  local ended = (model == '' or vim.endswith(model, '\n')) and not vim.deep_equal(lines, { '' })
  return table.concat(lines, line_end) .. (ended and line_end or '')
end

--- A buffer with one version of a file.
---@param name string
---@param file treadle.ChangedFile
---@param side 'before'|'after'
---@return integer
function M.version(name, file, side)
  local buffer = scratch.create(name, vim.filetype.match({ filename = file.path }))
  scratch.write(buffer, file.binary and { '(not text)' } or M.lines(file[side]))
  vim.bo[buffer].modifiable = side == 'after' and not file.binary
  return buffer
end

--- The server gives a rename as a deletion and a new file. As one, its edits can be seen.
---@param files treadle.ChangedFile[]
---@param item? table The change as the chat shows it.
---@return treadle.ChangedFile[]
local function with_renames_joined(files, item)
  local by_path = {}
  for _, file in ipairs(files) do
    by_path[file.path] = file
  end
  for _, change in ipairs(item and item.changes or {}) do
    local old, new = by_path[change.path], by_path[change.kind.move_path]
    if old and new and old.before and new.after and not (old.after or new.before) then
      new.before, new.moved_from, by_path[old.path] = old.before, old.path, nil
    end
  end
  return vim.tbl_filter(function(file)
    return by_path[file.path] ~= nil
  end, files)
end

---@param chat treadle.Chat
---@param id integer|string The request's.
---@param params table The request's.
---@return treadle.Review
function M.new(chat, id, params)
  local open = chat.live[params.turnId .. '/' .. params.itemId]
  return setmetatable({
    chat = chat,
    name = ('%d/%s'):format(chat.number, id),
    files = with_renames_joined(params.treadle.files, open and open.item),
    buffers = { before = {}, after = {} },
    position = 1,
  }, Review)
end

---@return boolean
function Review:is_current()
  return self.tab == api.nvim_get_current_tabpage()
end

--- Opens the tab page, or goes back to it. The user's edits outlast closing it.
function Review:open()
  if self.tab and api.nvim_tabpage_is_valid(self.tab) then
    api.nvim_set_current_tabpage(self.tab)
  else
    self.origin = api.nvim_get_current_win()
    vim.cmd.tabnew()
    vim.bo.bufhidden = 'wipe'
    self.tab = api.nvim_get_current_tabpage()
  end
  self:show(self.position)
end

--- The files that the user changed, for the reply.
---@return { path: string, text: string|vim.NIL }[]
function Review:settled()
  local settled = {}
  for position, file in ipairs(self.files) do
    local buffer = self.buffers.after[position]
    local lines = not file.binary
      and scratch.exists(buffer)
      and api.nvim_buf_get_lines(buffer, 0, -1, true)
    if lines and not vim.deep_equal(lines, M.lines(file.after)) then
      settled[#settled + 1] = { path = file.path, text = M.text_of(file, lines) }
    end
  end
  return settled
end

--- Closes the tab page and leaves the request open.
function Review:close()
  local returning = self:is_current()
  if self.tab and api.nvim_tabpage_is_valid(self.tab) then
    for _, window in ipairs(api.nvim_tabpage_list_wins(self.tab)) do
      -- The last window of all stays, and so does one with the user's unsaved work.
      pcall(api.nvim_win_close, window, false)
    end
  end
  self.tab = nil
  if returning and api.nvim_win_is_valid(self.origin) then
    api.nvim_set_current_win(self.origin)
  end
end

--- Whether the lines have any text that neither version of the file has. Dropping hunks adds none.
---@param file treadle.ChangedFile
---@param lines string[]
local function has_typing(file, lines)
  local known = { [''] = true }
  for _, line in ipairs(vim.list_extend(M.lines(file.before), M.lines(file.after))) do
    known[line] = true
  end
  return not file.binary and vim.iter(lines):any(function(line)
    return not known[line]
  end)
end

--- Puts a buffer in the current window's place, with the cursor and the mode as they are.
---@param buffer integer
local function stay_in(buffer)
  local view = vim.fn.winsaveview()
  vim.cmd('diffoff!')
  api.nvim_win_set_buf(0, buffer)
  vim.fn.winrestview(view)
  scratch.dress(0, { winbar = 'Withdrawn: this proposal was not applied%<' })
  scratch.map(buffer, 'n', 'q', '<Cmd>close<CR>', 'Close the withdrawn proposal')
end

--- Ends a review whose right-hand sides are not going to be written. Each that the user has typed
--- in is copied to a listed buffer. A user who is still in the review stays in a copy too, since
--- their next keys would otherwise land in some other window.
---@return integer[] buffers Those with typing.
function Review:abandon()
  local rescued, current = {}, api.nvim_get_current_buf()
  for position, buffer in pairs(self.buffers.after) do
    local file = self.files[position]
    local lines = scratch.exists(buffer) and api.nvim_buf_get_lines(buffer, 0, -1, true) or {}
    local is_typed = has_typing(file, lines)
    local is_in_use = current == buffer or current == self.buffers.before[position]
    if is_typed or is_in_use then
      local name = ('unapplied/%d/%d/%s'):format(
        self.chat.number,
        buffer,
        vim.fs.basename(file.path)
      )
      local copy = scratch.create(name, vim.filetype.match({ filename = file.path }))
      scratch.write(copy, lines)
      -- Neovim does not quit without a warning while such a buffer is modified.
      vim.bo[copy].buftype, vim.bo[copy].buflisted = 'acwrite', is_typed
      vim.bo[copy].modified = is_typed
      rescued[#rescued + 1] = is_typed and copy or nil
      if is_in_use then
        stay_in(copy)
      end
    end
  end
  self:discard()
  return rescued
end

--- Deletes the review's buffers, and its tab page too unless the user is in that.
function Review:discard()
  if not self:is_current() then
    self:close()
  end
  for _, buffers in pairs(self.buffers) do
    for _, buffer in pairs(buffers) do
      pcall(api.nvim_buf_delete, buffer, { force = true })
    end
  end
end

---@private
---@param side 'before'|'after'
---@return integer
function Review:buffer(side)
  local buffers, file = self.buffers[side], self.files[self.position]
  if not scratch.exists(buffers[self.position]) then
    local name = ('%s/%s/%s'):format(side, self.name, text.relative(file.path, self.chat.cwd))
    local buffer = M.version(name, file, side)
    buffers[self.position] = buffer
    if side == 'after' then
      -- So that quitting warns of the user's edits.
      vim.bo[buffer].buftype = 'acwrite'
      vim.bo[buffer].modified = false
    end
    scratch.map(buffer, 'n', 'ga', function()
      self:accept()
    end, 'Apply the right-hand sides')
    scratch.map(buffer, 'n', 'gd', '<Plug>(treadle-decline)', 'Decline the change')
    scratch.map(buffer, 'n', '<CR>', '<Plug>(treadle-answer)', 'List all answers')
    scratch.map(buffer, 'n', 'g?', '<Cmd>help treadle-review<CR>', 'List the keys')
    scratch.map(buffer, 'n', 'q', function()
      self:close()
    end, 'Decide later')
    for key, step in pairs({ [']f'] = 1, ['[f'] = -1 }) do
      scratch.map(buffer, 'n', key, function()
        self:show((self.position + step - 1) % #self.files + 1)
      end, 'Show another file of the change')
    end
  end
  return buffers[self.position]
end

--- Accepts the change once each file has been shown, and until then shows the next that has not.
---@package
function Review:accept()
  for position in ipairs(self.files) do
    if not self.buffers.after[position] then
      self:show(position)
      return async.alert('You had not seen this file. :Treadle accept applies all.')
    end
  end
  vim.cmd('Treadle accept')
end

--- The window bars of the two sides.
---@private
---@return table<string, string>
function Review:bars()
  local file = self.files[self.position]
  local note = file.binary and ''
    or not file.before and ' (new)'
    or not file.after and ' (deleted)'
    or file.moved_from and (' (renamed from %s)'):format(
      text.relative(file.moved_from, self.chat.cwd)
    )
    or ''
  local name = text.relative(file.path, self.chat.cwd)
  note = name == file.path and note .. ' · OUTSIDE THE FOLDER' or note
  local title = text.label(name .. note, math.huge):gsub('%%', '%%%%')
  if #self.files > 1 then
    title = ('%s · file %d of %d, ]f next'):format(title, self.position, #self.files)
  end
  local keys = config.get().keys and ': ga apply, gd decline, g? help' or ''
  return { before = 'Now: %<' .. title, after = 'Proposed' .. keys .. '%<' }
end

---@private
---@param position integer
function Review:show(position)
  self.position = position
  vim.cmd('diffoff! | silent! only')
  local windows = { before = api.nvim_get_current_win() }
  api.nvim_win_set_buf(windows.before, self:buffer('before'))
  windows.after = api.nvim_open_win(self:buffer('after'), true, { split = 'right' })
  for side, bar in pairs(self:bars()) do
    api.nvim_win_call(windows[side], vim.cmd.diffthis)
    scratch.dress(windows[side], { winbar = bar, conceallevel = 0 })
  end
  -- From the first line, `]c` would skip a change that starts there.
  api.nvim_win_set_cursor(0, { 1, 0 })
  if vim.fn.diff_hlID(1, 1) == 0 and vim.fn.diff_filler(1) == 0 then
    vim.cmd('silent! normal! ]c')
  end
end

return M
