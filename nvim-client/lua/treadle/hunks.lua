-- The hunks of a changed file, and where each is now that the user may have edited around it.

local buffers = require('treadle.buffers')
local review = require('treadle.review')
local text = require('treadle.text')

local M = {}

---@class treadle.Hunk
---@field start integer Its first line in `before`, or if it removes none, the line above.
---@field removed integer
---@field from integer Its first line in `after`, or if it adds none, the line above.
---@field added integer
---@field first integer Its first line in the file's buffer.
---@field last integer

--- Where a line has gone through some edits.
---@param line integer
---@param edits integer[][]
local function moved(line, edits)
  local shift = 0
  for _, edit in ipairs(edits) do
    local start, removed, from, added = unpack(edit)
    if line <= (removed == 0 and start or start - 1) then
      break
    elseif line < start + removed then
      return math.max(from, 1)
    end
    shift = shift + added - removed
  end
  return math.max(line + shift, 1)
end

---@param file treadle.ChangedFile
---@return treadle.Hunk[]
function M.of(file)
  local buffer = file.after and buffers.find(file.path)
  local edits = buffer and text.hunks(assert(file.after), buffers.text(buffer)) or {}
  return vim.tbl_map(function(hunk)
    local start, removed, from, added = unpack(hunk)
    return {
      start = start,
      removed = removed,
      from = from,
      added = added,
      first = moved(from, edits),
      last = moved(from + math.max(added - 1, 0), edits),
    }
  end, text.hunks(file.before or '', file.after or ''))
end

--- Lines with their own line ends.
---@param content? string
local function exact_lines(content)
  return vim.iter((content or ''):gmatch('[^\n]*\n?')):totable()
end

--- The file's `before` with only these of its hunks applied.
---@param file treadle.ChangedFile
---@param chosen treadle.Hunk[]
---@return string
function M.applied(file, chosen)
  local old, new = exact_lines(file.before), exact_lines(file.after)
  local lines, next_line = {}, 1
  for _, hunk in ipairs(chosen) do
    local above = hunk.removed == 0 and hunk.start or hunk.start - 1
    vim.list_extend(lines, old, next_line, above)
    vim.list_extend(lines, new, hunk.from, hunk.from + hunk.added - 1)
    next_line = above + hunk.removed + 1
  end
  return table.concat(vim.list_extend(lines, old, next_line))
end

--- How much of a file changed, in a few characters.
---@param file treadle.ChangedFile
---@return string
function M.extent(file)
  if file.binary or not file.after then
    return file.binary and 'not text' or 'deleted'
  end
  local added, removed = 0, 0
  for _, hunk in ipairs(text.hunks(file.before or '', file.after)) do
    added, removed = added + hunk[4], removed + hunk[2]
  end
  return file.before and ('+%d -%d'):format(added, removed) or ('new, +%d'):format(added)
end

--- A file's entries for the quickfix list: one a hunk, or one for all of it.
---@param file treadle.ChangedFile
---@return table[]
function M.entries(file)
  local old, new = review.lines(file.before), review.lines(file.after)
  local entries = vim.tbl_map(function(hunk)
    local sample = text.label(hunk.added > 0 and new[hunk.from] or old[hunk.start])
    local summary = ('+%d -%d  %s'):format(hunk.added, hunk.removed, sample)
    return { filename = file.path, lnum = hunk.first, text = summary }
  end, file.before and file.after and M.of(file) or {})
  return #entries > 0 and entries or { { filename = file.path, lnum = 1, text = M.extent(file) } }
end

return M
