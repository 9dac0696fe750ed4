-- What the server has on record of a turn's or a thread's changes: summed up in the chat, and
-- listed in the quickfix window. These requests only read, so they take no thread from elsewhere.

local async = require('treadle.async')
local hunks = require('treadle.hunks')
local quickfix = require('treadle.quickfix')
local render = require('treadle.render')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

local LISTED_FILES = 10

-- Each file of a quickfix list gets a buffer, which for thousands would stall the editor unbidden.
local OFFERED_FILES = 200

local DOUBT = 'may be yours'

---@class treadle.RecordedFile: treadle.ChangedFile
---@field doubtful? boolean Whether someone else may have made the change.
---@field undone? boolean
---@field unrecorded? boolean Whether only its name is known, so that it cannot be undone.

--- The server lists a rename as a deletion and a new file. As one, its edits can be seen.
---@param files treadle.RecordedFile[]
---@param moves { source: string, target: string }[]
---@return treadle.RecordedFile[]
local function with_renames_joined(files, moves)
  local by_path = {}
  for _, file in ipairs(files) do
    by_path[file.path] = file
  end
  for _, move in ipairs(moves) do
    local old, new = by_path[move.source], by_path[move.target]
    if old and new and not (old.after or new.before) and old.undone == new.undone then
      new.before, new.moved_from, by_path[old.path] = old.before, old.path, nil
      new.doubtful = new.doubtful or old.doubtful
    end
  end
  return vim.tbl_filter(function(file)
    return by_path[file.path] ~= nil
  end, files)
end

--- The paths of some files, with both of a rename's.
---@param files treadle.RecordedFile[]
---@return string[]
function M.paths(files)
  local paths = {}
  for _, file in ipairs(files) do
    paths[#paths + 1] = file.moved_from
    paths[#paths + 1] = file.path
  end
  return paths
end

--- Whether either name of a file is one of `paths` or lies in one. With none given, every file is.
---@param file treadle.RecordedFile
---@param paths? string[]
---@return boolean
function M.is_among(file, paths)
  return text.is_among(file.path, paths) or text.is_among(file.moved_from or file.path, paths)
end

--- What a turn changed, or with none given, all of the thread's changes that the user has neither
--- kept nor undone.
---@async
---@param chat treadle.Chat
---@param turn? string
---@return treadle.RecordedFile[]
function M.of(chat, turn)
  if #chat.turns == 0 then
    return {}
  end
  local method = turn and 'treadle/turn/changes' or 'treadle/thread/changes'
  local listed = server.request(method, { threadId = chat.thread_id, turnId = turn })
  local files, undone = listed.files, {}
  for _, file in ipairs(listed.doubtful or {}) do
    files[#files + 1] = vim.tbl_extend('error', file, { doubtful = true })
  end
  for _, path in ipairs(listed.undone or {}) do
    undone[path] = true
  end
  for _, file in ipairs(files) do
    file.undone = undone[file.path]
  end
  files = with_renames_joined(files, listed.moves or {})
  for _, path in ipairs(listed.skipped or {}) do
    files[#files + 1] = { path = path, unrecorded = true }
  end
  return files
end

--- The chat's turns, latest first, each with its changes. In the transcript they begin with the
--- turn at the cursor.
---@async
---@param chat treadle.Chat
---@param from_the_end? boolean Whether to disregard the cursor.
---@return async fun(): string?, treadle.RecordedFile[]?
function M.backwards(chat, from_the_end)
  local at_cursor = not from_the_end and chat:turn_at_cursor()
  chat.load()
  local turns = vim.list_slice(chat.turns)
  while at_cursor and #turns > 0 and turns[#turns] ~= at_cursor do
    table.remove(turns)
  end
  return function()
    local turn = table.remove(turns)
    return turn, turn and M.of(chat, turn)
  end
end

--- The changes that stand, for the quickfix list. Those in doubt are warnings.
---@param files treadle.RecordedFile[]
---@return table[]
function M.entries(files)
  local items = {}
  for _, file in ipairs(files) do
    local is_listed = not (file.undone or file.unrecorded)
    for _, entry in ipairs(is_listed and hunks.entries(file) or {}) do
      if file.moved_from then
        entry.text = ('(was %s) %s'):format(
          text.label(vim.fn.fnamemodify(file.moved_from, ':.')),
          entry.text
        )
      end
      if file.doubtful then
        entry.type, entry.text = 'W', ('(%s) %s'):format(DOUBT, entry.text)
      end
      items[#items + 1] = entry
    end
  end
  return items
end

--- Some files as a Markdown list under a heading.
---@param chat treadle.Chat
---@param heading string
---@param files treadle.RecordedFile[]
---@return treadle.View
function M.view(chat, heading, files)
  local lines = { heading }
  for _, file in ipairs(vim.list_slice(files, 1, LISTED_FILES)) do
    lines[#lines + 1] = ('- %s%s %s%s'):format(
      file.moved_from and text.code(chat:name_of(file.moved_from)) .. ' → ' or '',
      text.code(chat:name_of(file.path)),
      hunks.extent(file),
      file.undone and ' · undone' or file.doubtful and ' · ' .. DOUBT or ''
    )
  end
  lines[#lines + 1] = #files > LISTED_FILES and ('- and %d more'):format(#files - LISTED_FILES)
    or nil
  return render.notice(table.concat(lines, '\n'))
end

---@async
---@param chat treadle.Chat
---@param turn string
---@return treadle.RecordedFile[]
local function draw_summary(chat, turn)
  local files = M.of(chat, turn)
  local recorded, others = {}, {}
  for _, file in ipairs(files) do
    if file.unrecorded then
      others[#others + 1] = text.code(chat:name_of(file.path))
    else
      recorded[#recorded + 1] = file
    end
  end
  local commands = chat.worktree and 'changes, undo, worktree apply' or 'changes, diff, undo'
  local heading = ('Changed %s · :Treadle %s'):format(text.count(#recorded, 'file'), commands)
  local view = #recorded > 0 and M.view(chat, heading, recorded) or { lines = {} }
  if #others > 0 then
    table.insert(view.lines, 'Undo does not cover: ' .. text.label(table.concat(others, ', ')))
    view.highlight = 'TreadleMuted'
  end
  chat.transcript:put(turn .. '/changes', view)
  return files
end

--- Adds the files that a turn changed to the chat and the quickfix list, if there are any.
---@param chat treadle.Chat
---@param turn string
function M.summarize(chat, turn)
  if not server.has('undo') then
    return
  end
  -- Holds the place, since the next turn may begin before the reply comes.
  chat.transcript:put(turn .. '/changes', { lines = {} }, turn)
  async.run_in_background(function()
    local files = draw_summary(chat, turn)
    if #files == 0 then
      return
    end
    local entries = #files <= OFFERED_FILES and M.entries(files) or {}
    if #entries > 0 then
      quickfix.offer(entries)
    end
    chat:announce('FilesChanged', { turn = turn, paths = M.paths(files) })
  end)
end

--- Brings the quickfix list, and the summaries of these turns, up to date with the server.
---@async
---@param chat treadle.Chat
---@param turns? string[]
function M.refresh(chat, turns)
  for _, turn in ipairs(turns or {}) do
    if chat.transcript:has(turn .. '/changes') then
      draw_summary(chat, turn)
    end
  end
  if quickfix.is_current() then
    quickfix.update(M.entries(M.of(chat)))
  end
end

--- Opens the thread's changes in the quickfix window, or one turn's.
---@async
---@param chat treadle.Chat
---@param scope? 'turn'
function M.list(chat, scope)
  local entries = {}
  if scope == 'turn' then
    for _, files in M.backwards(chat) do
      entries = M.entries(assert(files))
      if #entries > 0 then
        break
      end
    end
  elseif scope then
    error('Use :Treadle changes, or :Treadle changes turn.', 0)
  else
    chat.load()
    entries = M.entries(M.of(chat))
  end
  if #entries == 0 then
    return async.notify('There are no changes to list.')
  end
  quickfix.open(entries)
end

return M
