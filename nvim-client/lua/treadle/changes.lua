-- What a finished turn did to files: summed up in the chat, listed, compared, undone and redone.

local async = require('treadle.async')
local buffers = require('treadle.buffers')
local panel = require('treadle.panel')
local quickfix = require('treadle.quickfix')
local render = require('treadle.render')
local review = require('treadle.review')
local scratch = require('treadle.scratch')
local server = require('treadle.server')
local text = require('treadle.text')
local undone = require('treadle.undone')

local api = vim.api

local M = {}

local LISTED_FILES = 10

-- Each file of a quickfix list gets a buffer, which for thousands would stall the editor unbidden.
local OFFERED_FILES = 200

--- This only reads, so it leaves the thread with whichever server has it.
---@async
---@return treadle.ChangedFile[]
local function files_of(chat, turn)
  return server.request('treadle/turn/changes', { threadId = chat.thread_id, turnId = turn }).files
end

---@param file treadle.ChangedFile
local function hunks_of(file)
  return text.hunks(file.before or '', file.after or '')
end

---@param file treadle.ChangedFile
local function extent(file)
  if file.binary or not file.after then
    return file.binary and 'not text' or 'deleted'
  end
  local added, removed = 0, 0
  for _, hunk in ipairs(hunks_of(file)) do
    added, removed = added + hunk[4], removed + hunk[2]
  end
  return file.before and ('+%d -%d'):format(added, removed) or ('new, +%d'):format(added)
end

--- For the quickfix list: one entry a hunk.
---@param files treadle.ChangedFile[]
local function entries(files)
  local items = {}
  for _, file in ipairs(files) do
    local hunks = file.before and file.after and hunks_of(file) or {}
    if #hunks == 0 then
      items[#items + 1] = { filename = file.path, lnum = 1, text = extent(file) }
    end
    local old, new = review.lines(file.before), review.lines(file.after)
    for _, hunk in ipairs(hunks) do
      local start, removed, from, added = unpack(hunk)
      local sample = text.label(added > 0 and new[from] or old[start])
      local summary = ('+%d -%d  %s'):format(added, removed, sample)
      items[#items + 1] = { filename = file.path, lnum = math.max(from, 1), text = summary }
    end
  end
  return items
end

--- Adds the files that a turn changed to the chat and the quickfix list, if there are any.
---@param chat treadle.Chat
---@param turn string
function M.summarize(chat, turn)
  local extensions = assert(server.greeting()).treadle
  if not (extensions and extensions.undo) then
    return
  end
  -- Holds the place, since the next turn may begin before the reply comes.
  local key = turn .. '/changes'
  chat.transcript:put(key, { lines = {} }, turn)
  async.run(function()
    local files = files_of(chat, turn)
    if #files == 0 then
      return
    end
    local lines =
      { ('Changed %s · :Treadle changes, diff, undo'):format(text.count(#files, 'file')) }
    for _, file in ipairs(vim.list_slice(files, 1, LISTED_FILES)) do
      lines[#lines + 1] = ('- %s %s'):format(
        text.code(text.relative(file.path, chat.cwd)),
        extent(file)
      )
    end
    lines[#lines + 1] = #files > LISTED_FILES and '- …' or nil
    chat.transcript:put(key, render.notice(table.concat(lines, '\n')))
    if #files <= OFFERED_FILES then
      quickfix.offer(entries(files))
    end
    local paths = vim.tbl_map(function(file)
      return file.path
    end, files)
    chat:announce('FilesChanged', { turn = turn, paths = paths })
  end)
end

---@param files treadle.ChangedFile[]
---@param paths string[] Files or folders, with links resolved.
local function touches(files, paths)
  return vim.iter(files):any(function(file)
    local changed = vim.fn.resolve(file.path)
    return vim.iter(paths):any(function(path)
      return changed == path or text.relative(changed, path) ~= changed
    end)
  end)
end

--- The latest turn whose changes stand. In the transcript, the latest up to the cursor.
---@async
---@param chat treadle.Chat
---@param paths? string[] The files or folders that it must have changed one of.
---@param undone_too? boolean
---@return string? turn
---@return treadle.ChangedFile[] files
local function latest(chat, paths, undone_too)
  local in_transcript = api.nvim_get_current_buf() == chat.transcript.buffer
  local limit = in_transcript and chat.transcript:turn_at(vim.fn.line('.')) or nil
  chat.load()
  local passed_over = undone_too and {} or undone.turns(chat)
  for turn in vim.iter(vim.list_slice(chat.turns)):rev() do
    limit = turn ~= limit and limit or nil
    local eligible = not limit and not vim.list_contains(passed_over, turn)
    local files = eligible and files_of(chat, turn) or {}
    if touches(files, paths or { '/' }) then
      return turn, files
    end
  end
  return nil, {}
end

--- Opens a turn's changes in the quickfix window.
---@async
---@param chat treadle.Chat
function M.list(chat)
  local turn, files = latest(chat)
  if not turn then
    return async.notify('There are no changes to list.')
  end
  quickfix.open(entries(files))
end

--- Compares a file with its text before the turn: the current file if the turn changed it.
---@async
---@param chat treadle.Chat
function M.diff(chat)
  local current = vim.fn.resolve(api.nvim_buf_get_name(0))
  local choices, file = {}, nil
  for _, changed in ipairs(select(2, latest(chat))) do
    if not changed.binary then
      choices[#choices + 1] =
        { label = text.label(text.relative(changed.path, chat.cwd)), value = changed }
      file = vim.fn.resolve(changed.path) == current and changed or file
    end
  end
  if #choices == 0 then
    return async.notify('There are no changes to compare.')
  end
  file = file or #choices == 1 and choices[1].value or async.select('Compare which file?', choices)
  if not file then
    return
  end
  async.leave_insert_mode()
  local name = ('was/%d/%s'):format(chat.number, text.relative(file.path, chat.cwd))
  local before = review.version(name, file, 'before')
  vim.bo[before].bufhidden = 'wipe'
  panel.edit(file.path)
  local window = api.nvim_open_win(before, false, { split = 'left' })
  api.nvim_win_call(window, vim.cmd.diffthis)
  vim.cmd.diffthis()
  scratch.map(before, 'n', 'q', '<Cmd>close<CR>', 'End the comparison')
end

---@param chat treadle.Chat
---@param verb string
---@param result table
local function report(chat, verb, result)
  local sentences = {}
  for _, part in ipairs({
    { result.restored, verb .. ': %s.' },
    { result.conflicts, 'Left alone, because later edits conflict: %s.' },
    { result.skipped, 'Not recorded, so left alone: %s.' },
  }) do
    local names = vim.tbl_map(function(path)
      return text.label(text.relative(path, chat.cwd))
    end, part[1])
    sentences[#sentences + 1] = #names > 0 and part[2]:format(table.concat(names, ', ')) or nil
  end
  local message = #sentences > 0 and table.concat(sentences, '\n') or 'No file needed to change.'
  local partial = #result.conflicts + #result.skipped > 0
  chat:notice(message, partial and 'TreadleWarning' or nil)
  if not panel.shows(chat) then
    async.notify(text.label(message), partial and 'WARN' or 'INFO')
  end
end

---@async
---@param chat treadle.Chat
---@param direction 'undo'|'redo'
---@param turn string
---@param paths? string[]
local function restore(chat, direction, turn, paths)
  local result = chat:request('treadle/turn/' .. direction, { turnId = turn, paths = paths })
  buffers.reload()
  report(chat, direction == 'undo' and 'Undone' or 'Redone', result)
  if #result.restored > 0 then
    chat:announce('FilesChanged', { turn = turn, paths = result.restored })
  end
  if not paths and #result.conflicts == 0 or direction == 'redo' then
    undone.mark(chat, turn, direction == 'undo')
  end
end

--- Takes back a turn's changes. Used again, it goes on to the turn before, as `u` does.
---@async
---@param chat treadle.Chat
---@param paths? string[]
function M.undo(chat, paths)
  local turn = latest(chat, paths)
  if not turn then
    return async.notify('There is nothing to undo.')
  end
  restore(chat, 'undo', turn, paths)
end

---@async
---@param chat treadle.Chat
---@param paths? string[]
function M.redo(chat, paths)
  chat.load()
  local turn = not paths and table.remove(undone.turns(chat)) or latest(chat, paths, true)
  if not turn then
    return async.notify('There is nothing to redo.')
  end
  restore(chat, 'redo', turn, paths)
end

return M
