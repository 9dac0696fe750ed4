-- Going through a thread's changes after they are made: comparing a file with what it would be
-- without them, and keeping hunks, which the server then leaves off its list.

local async = require('treadle.async')
local buffers = require('treadle.buffers')
local changes = require('treadle.changes')
local hunks = require('treadle.hunks')
local panel = require('treadle.panel')
local review = require('treadle.review')
local scratch = require('treadle.scratch')
local text = require('treadle.text')

local api = vim.api

local M = {}

-- With fewer columns than this for its two sides, a comparison takes the chat's too.
local NARROWEST_COMPARISON = 80

---@type { buffer: integer, chat: treadle.Chat, file: treadle.RecordedFile }? The one comparison.
local shown

---@param files treadle.RecordedFile[]
---@param path string
---@return treadle.RecordedFile?
local function find(files, path)
  local wanted = vim.fn.resolve(path)
  return vim.iter(files):find(function(file)
    return not file.unrecorded and vim.fn.resolve(file.path) == wanted
  end)
end

--- Shows the file of the open comparison as the server now lists it.
---@param files treadle.RecordedFile[]
local function redraw(files)
  if shown and scratch.exists(shown.buffer) and not vim.bo[shown.buffer].modified then
    local file = shown.file
    local buffer = buffers.find(file.path)
    local unchanged = { path = file.path, before = buffer and buffers.text(buffer) or file.after }
    shown.file = find(files, file.path) or unchanged
    scratch.write(shown.buffer, review.lines(shown.file.before))
    vim.bo[shown.buffer].modified = false
  end
end

--- Brings the open comparison up to date, if it is this chat's.
---@async
---@param chat treadle.Chat
function M.refresh(chat)
  if shown and shown.chat == chat and scratch.exists(shown.buffer) then
    redraw(changes.of(chat))
  end
end

--- Has the server keep some changes, and shows what is left.
---@async
---@param chat treadle.Chat
---@param kept { paths?: string[], files?: table[] }
local function keep(chat, kept)
  chat:request('treadle/thread/accept', kept)
  changes.refresh(chat)
  local left = changes.of(chat)
  if shown and shown.chat == chat then
    redraw(left)
  end
  local count = #changes.entries(left)
  async.notify(('Kept. %s left.'):format(count > 0 and text.count(count, 'change') or 'Nothing is'))
end

--- Keeps the hunks that turn a file's `before` into `content`.
---@async
---@param chat treadle.Chat
---@param file treadle.RecordedFile
---@param content string|vim.NIL
local function keep_text(chat, file, content)
  -- No text stands for a deletion or a new mode, so all of a file is kept by its name.
  local is_all = content == (file.after or '')
  if file.moved_from and not is_all then
    error('A renamed file can only be kept whole. Use :Treadle keep FILE.', 0)
  end
  keep(
    chat,
    is_all and { paths = changes.paths({ file }) }
      or { files = { { path = file.path, text = content } } }
  )
end

--- Keeps all changes, those in some files, or those in some lines of the current buffer.
---@async
---@param chat treadle.Chat
---@param paths? string[]
---@param range? treadle.Range
function M.keep(chat, paths, range)
  local current = api.nvim_buf_get_name(0)
  chat.load()
  local files = changes.of(chat)
  if not range then
    paths = changes.paths(vim.tbl_filter(function(file)
      return not file.unrecorded and changes.is_among(file, paths)
    end, files))
    if #paths == 0 then
      return async.notify('There are no changes to keep.')
    end
    return keep(chat, { paths = paths })
  end
  local file = find(files, current)
  local all = file and hunks.of(file) or {}
  local chosen = vim.tbl_filter(function(hunk)
    return hunk.first <= range.last and hunk.last >= range.first
  end, all)
  if not file or (#chosen == 0 and #all > 0) then
    return async.notify('These lines have no change to keep.')
  end
  keep_text(chat, file, hunks.applied(file, chosen))
end

--- Keeps the hunks that the user has put on the left, unless that side had gone out of date.
---@async
---@param chat treadle.Chat
---@param compared treadle.RecordedFile
---@param lines string[]
local function keep_lines(chat, compared, lines)
  local files = changes.of(chat)
  local file = find(files, compared.path)
  if not file or file.before ~= compared.before then
    redraw(files)
    error('Nothing was kept, because the file has changed. The left side is now up to date.', 0)
  end
  keep_text(chat, file, review.text_of(file, lines))
end

--- A buffer with the file as it would be without the changes. Writing it keeps the hunks that the
--- user has put into it.
---@param chat treadle.Chat
---@param file treadle.RecordedFile
local function open_earlier_version(chat, file)
  local name = ('was/%d/%s'):format(chat.number, chat:name_of(file.path))
  local buffer = review.version(name, file, 'before')
  local options = vim.bo[buffer]
  options.buftype, options.bufhidden = 'acwrite', 'wipe'
  options.modifiable, options.modified = true, false
  local comparison = { buffer = buffer, chat = chat, file = file }
  api.nvim_create_autocmd('BufWriteCmd', {
    buffer = buffer,
    callback = function(event)
      if event.match ~= api.nvim_buf_get_name(buffer) then
        return async.notify('This side cannot be written to a file.', 'ERROR')
      end
      local lines = api.nvim_buf_get_lines(buffer, 0, -1, true)
      options.modified = false
      async.run(function()
        keep_lines(chat, comparison.file, lines)
      end)
    end,
  })
  scratch.map(buffer, 'n', 'q', '<Cmd>close<CR>', 'End the comparison')
  return comparison
end

--- Compares a changed file in diff mode: the current one, or else one that the user picks.
---@async
---@param chat treadle.Chat
function M.diff(chat)
  local current = api.nvim_buf_get_name(0)
  chat.load()
  local files = vim.tbl_filter(function(file)
    return not (file.binary or file.unrecorded)
  end, changes.of(chat))
  if #files == 0 then
    return async.notify('There are no changes to compare.')
  end
  local choices = vim.tbl_map(function(file)
    return { label = text.label(chat:name_of(file.path) .. ' ' .. hunks.extent(file)), value = file }
  end, files)
  local file = find(files, current)
    or #files == 1 and files[1]
    or async.select('Compare which file?', choices)
  if not file then
    return
  end
  async.leave_insert_mode()
  if shown and scratch.exists(shown.buffer) then
    if vim.bo[shown.buffer].modified then
      error('The open comparison has hunks that you have not kept. Use :w or :q! there.', 0)
    end
    api.nvim_buf_delete(shown.buffer, {})
  end
  shown = open_earlier_version(chat, file)
  panel.edit(file.path)
  if api.nvim_win_get_width(0) < NARROWEST_COMPARISON then
    panel.close()
  end
  local window = api.nvim_open_win(shown.buffer, false, { split = 'left' })
  api.nvim_win_call(window, vim.cmd.diffthis)
  vim.cmd.diffthis()
  local doubt = file.doubtful and 'This change may be yours. ' or ''
  async.alert(doubt .. 'do takes a hunk back. dp, then :w on the left, keeps it.')
end

return M
