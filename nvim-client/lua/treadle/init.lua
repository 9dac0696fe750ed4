-- The plugin's Lua interface. Requiring it loads nothing else and starts nothing.

local M = {}

--- A few words on what the agent is doing, or '' before first use. They never come from the
--- model and hold no `%`, so they suit any status line.
---@return string
function M.status()
  local chats = package.loaded['treadle.chats']
  return chats and chats.status() or ''
end

--- Sets `vim.g.treadle`, for those who prefer a call. It is never required.
---@param options? treadle.Options
function M.setup(options)
  vim.g.treadle = options
end

return M
