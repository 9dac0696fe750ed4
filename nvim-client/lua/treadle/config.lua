-- The user's options. They are read from `vim.g.treadle` on each use, so order never matters.

---@class treadle.Options
---@field cmd? string[] The server's command line.
---@field side? 'left'|'right' Where the chat opens.
---@field width? number Columns, or below 1 a share of the screen.
---@field prompt_height? integer
---@field keys? boolean Whether Treadle's own buffers get their default keys.
---@field send_cursor? boolean Whether a message says which file and line the user is at.

local M = {}

local DEFAULTS = {
  cmd = { 'treadle', 'app-server' },
  side = 'right',
  width = 0.4,
  prompt_height = 5,
  keys = true,
  send_cursor = true,
}

local function is_positive(value)
  return type(value) == 'number' and value > 0
end

local SWITCH = {
  wanted = 'true or false',
  accepts = function(value)
    return type(value) == 'boolean'
  end,
}

---@type table<string, { wanted: string, accepts: fun(value: any): boolean }>
local RULES = {
  cmd = {
    wanted = "a list of strings, such as { 'treadle', 'app-server' }",
    accepts = function(value)
      return vim.islist(value)
        and #value > 0
        and vim.iter(value):all(function(word)
          return type(word) == 'string'
        end)
    end,
  },
  side = {
    wanted = "'left' or 'right'",
    accepts = function(value)
      return value == 'left' or value == 'right'
    end,
  },
  width = { wanted = 'a number above 0', accepts = is_positive },
  prompt_height = { wanted = 'a number above 0', accepts = is_positive },
  keys = SWITCH,
  send_cursor = SWITCH,
}

--- What is wrong with `vim.g.treadle`, if anything.
---@return string?
function M.problem()
  local options = vim.g.treadle or {}
  if type(options) ~= 'table' then
    return 'vim.g.treadle must be a table.'
  end
  for name, value in vim.spairs(options) do
    if not RULES[name] then
      return ('vim.g.treadle has no option "%s". See :help treadle-options.'):format(name)
    elseif not RULES[name].accepts(value) then
      return ('vim.g.treadle.%s must be %s.'):format(name, RULES[name].wanted)
    end
  end
end

---@return treadle.Options
function M.get()
  local problem = M.problem()
  if problem then
    error(problem, 0)
  end
  return vim.tbl_extend('force', DEFAULTS, vim.g.treadle or {})
end

return M
