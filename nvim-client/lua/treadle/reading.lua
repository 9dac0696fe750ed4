-- The time that the user needs to read a question. An approval that comes sooner after the question,
-- or after another approval, is from a key that is held, repeated or meant for something else.

local M = {}

local READING_MS = 750
local since_ms = -math.huge

--- Starts the time for reading afresh, and says whether the last had run out.
---@return boolean
function M.restart()
  local previous = since_ms
  since_ms = vim.uv.hrtime() / 1e6
  return since_ms - previous >= READING_MS
end

return M
