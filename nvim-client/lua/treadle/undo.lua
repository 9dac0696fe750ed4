-- Taking back the changes of one turn or of several, and making them again. Which of them stand
-- undone is the server's to say.

local async = require('treadle.async')
local buffers = require('treadle.buffers')
local changes = require('treadle.changes')
local compare = require('treadle.compare')
local panel = require('treadle.panel')
local text = require('treadle.text')

local M = {}

local PICKED_TURNS = 30

---@type table<string, boolean> Turns whose undo has told the user of the changes that it leaves.
local explained = {}

--- Says what became of some files. Each part is a list of paths, and a sentence to put it in. All
--- but the first part are of files that were left alone.
---@param chat treadle.Chat
---@param parts { [1]: string[], [2]: string }[]
function M.report(chat, parts)
  local sentences, partial = {}, false
  for position, part in ipairs(parts) do
    local names = vim.tbl_map(function(path)
      return text.label(chat:name_of(path))
    end, part[1])
    if #names > 0 then
      sentences[#sentences + 1] = part[2]:format(table.concat(names, ', '))
      partial = partial or position > 1
    end
  end
  local message = #sentences > 0 and table.concat(sentences, '\n') or 'No file needed to change.'
  chat:notice(message, partial and 'TreadleWarning' or nil)
  chat.transcript:show_end()
  if not panel.shows(chat) then
    async.notify(text.label(message), partial and 'WARN' or 'INFO')
  end
end

---@async
---@param chat treadle.Chat
---@param direction 'undo'|'redo'
---@param turns string[] Oldest first.
---@param result table
local function conclude(chat, direction, turns, result)
  buffers.reload()
  local doubtful = result.doubtful or {}
  local skipped = vim.tbl_filter(function(path)
    return not vim.list_contains(doubtful, path)
  end, result.skipped)
  local in_the_way = result.applied == false and 'Nothing was changed' or 'Left alone'
  M.report(chat, {
    { result.restored, direction == 'undo' and 'Undone: %s.' or 'Redone: %s.' },
    { result.conflicts, in_the_way .. ', because later edits conflict: %s.' },
    { doubtful, 'Left alone, because it may be yours: %s. `:Treadle undo FILE` takes one back.' },
    { skipped, in_the_way .. ', because it is not recorded or cannot be safely replaced: %s.' },
  })
  if #result.restored > 0 then
    chat:announce('FilesChanged', { turn = turns[1], paths = result.restored })
    changes.refresh(chat, turns)
    compare.refresh(chat)
  end
end

---@async
---@param chat treadle.Chat
---@param direction 'undo'|'redo'
---@param turn string
---@param paths? string[]
local function restore(chat, direction, turn, paths)
  local result = chat:request('treadle/turn/' .. direction, { turnId = turn, paths = paths })
  explained[turn] = direction == 'undo' and (explained[turn] or not paths)
  conclude(chat, direction, { turn }, result)
end

--- Counts a turn's changes among `paths` by what undo can do with them.
---@param files treadle.RecordedFile[]
---@param paths? string[]
local function tally(files, paths)
  local counts = { standing = 0, undone = 0, staying = 0 }
  for _, file in ipairs(files) do
    if changes.is_among(file, paths) then
      local stays = file.doubtful or file.unrecorded
      local kind = file.undone and 'undone' or stays and 'staying' or 'standing'
      counts[kind] = counts[kind] + 1
    end
  end
  return counts
end

--- Takes back a turn's changes. Used again, it goes on to the turn before, as `u` does.
---@async
---@param chat treadle.Chat
---@param paths? string[]
function M.undo(chat, paths)
  for turn, files in changes.backwards(chat) do
    local counts = tally(assert(files), paths)
    -- A turn with nothing but changes that stay is tried once, so that the user hears of them.
    local is_news = paths or not (explained[turn] or counts.undone > 0)
    if counts.standing > 0 or (counts.staying > 0 and is_news) then
      return restore(chat, 'undo', turn, paths)
    end
  end
  async.notify('There is nothing to undo.')
end

--- The first of the latest run of undone turns, since the others build on it.
---@async
---@param chat treadle.Chat
---@param paths? string[]
---@param from_the_end? boolean
---@return string?
local function next_to_redo(chat, paths, from_the_end)
  local earliest
  for turn, files in changes.backwards(chat, from_the_end) do
    local counts = tally(assert(files), paths)
    earliest = counts.undone > 0 and turn or earliest
    if earliest and counts.standing > 0 then
      break
    end
  end
  return earliest
end

---@async
---@param chat treadle.Chat
---@param paths? string[]
function M.redo(chat, paths)
  local turn = next_to_redo(chat, paths)
  if not turn then
    return async.notify('There is nothing to redo.')
  end
  restore(chat, 'redo', turn, paths)
end

--- Undoes or redoes a turn and all later ones, wholly or not at all.
---@async
---@param chat treadle.Chat
---@param direction 'undo'|'redo'
---@param turn string
local function restore_from(chat, direction, turn)
  local result = chat:request('treadle/thread/' .. direction, { fromTurnId = turn })
  local position = vim.fn.index(chat.turns, turn) + 1
  conclude(chat, direction, vim.list_slice(chat.turns, position), result)
end

--- Shows what going back would write, and asks.
---@async
---@param chat treadle.Chat
---@param turn string
---@return boolean
local function confirms(chat, turn)
  local preview = chat:request('treadle/thread/undo', { fromTurnId = turn, preview = true })
  if #preview.conflicts > 0 or #preview.files == 0 then
    return true -- Nothing will be written, and the report says why.
  end
  panel.show(chat)
  chat.transcript:put('preview', changes.view(chat, 'Going back would change:', preview.files))
  chat.transcript:show_end()
  local question = ('Change %s?'):format(text.count(#preview.files, 'file'))
  local agreed = async.confirm(question, 'Go back')
  chat.transcript:remove('preview')
  return agreed
end

--- Takes the files back to before a turn: one that the user picks, or `count` changing turns ago.
---@async
---@param chat treadle.Chat
---@param count? string
function M.earlier(chat, count)
  if count and not count:match('^[1-9]%d*$') then
    error(':Treadle earlier takes a number of turns.', 0)
  end
  local choices = {}
  for turn, files in changes.backwards(chat, true) do
    local standing = tally(assert(files)).standing
    if standing > 0 then
      local opening = text.label(chat.openings[turn] or 'A turn with no message', 60)
      local label = ('%s · %s'):format(opening, text.count(standing, 'file'))
      choices[#choices + 1] = { label = label, value = turn }
    end
    if #choices == (tonumber(count) or PICKED_TURNS) then
      break
    end
  end
  if #choices == 0 then
    return async.notify('There is nothing to undo.')
  end
  local turn = count and choices[#choices].value or async.select('Go back to before', choices)
  if turn and (count or confirms(chat, turn)) then
    restore_from(chat, 'undo', turn)
  end
end

--- Makes the changes of the latest undone turns again, all at once.
---@async
---@param chat treadle.Chat
function M.later(chat)
  local turn = next_to_redo(chat, nil, true)
  if not turn then
    return async.notify('There is nothing to redo.')
  end
  restore_from(chat, 'redo', turn)
end

return M
