-- The chat buffer: a list of blocks, each drawn when it has changed and no oftener than the eye
-- can follow. The blocks are the truth, so the buffer can be deleted and made again.
--
-- Folds are manual, since Neovim does not update computed ones while the user is in Insert mode.

local scratch = require('treadle.scratch')

local api = vim.api

local SHORTEST_FRAME_MS, LONGEST_FRAME_MS = 30, 500
local LINES_PER_MS = 40
local NAMESPACE = api.nvim_create_namespace('treadle')

---@class treadle.Block
---@field draw fun(): treadle.View
---@field turn? string
---@field stale boolean
---@field lines string[] What the buffer holds for it, a leading blank line included.
---@field row integer How many lines are above it.
---@field view treadle.View
---@field extmark? integer

---@class treadle.Transcript
---@field buffer? integer
---@field private name string
---@field private blocks treadle.Block[]
---@field private index table<string, integer>
---@field private first_stale? integer
---@field private title string
local Transcript = {}
Transcript.__index = Transcript

local function nothing()
  return { lines = {} }
end

--- The first and last line of a block, counted from 1, without its blank line.
---@param block treadle.Block
local function span(block)
  local last = block.row + #block.lines
  return last - #block.view.lines + 1, last
end

--- Folds a block in the current window.
---@param block treadle.Block
local function fold(block)
  if block.view.fold and #block.view.lines > 1 and vim.wo.foldmethod == 'manual' then
    vim.cmd(('%d,%dfold'):format(span(block)))
  end
end

--- Puts the cursor of the current window on the last line, and that at the bottom.
local function follow()
  vim.fn.winrestview({ topline = 1, skipcol = 0 })
  local last = vim.fn.line('$')
  api.nvim_win_set_cursor(0, { last, #api.nvim_buf_get_lines(0, -2, -1, true)[1] })
end

---@param name string
---@param title string The first line, which is always there.
---@return treadle.Transcript
function Transcript.new(name, title)
  return setmetatable({ name = name, title = title, blocks = {}, index = {} }, Transcript)
end

--- Adds a block at the end, or changes the one that has this key.
---@param key? string
---@param view treadle.View|fun(): treadle.View
---@param turn? string
function Transcript:put(key, view, turn)
  local position = self.index[key] or #self.blocks + 1
  local block = self.blocks[position] or { lines = {}, view = nothing(), row = 1, turn = turn }
  self.blocks[position] = block
  if key then
    self.index[key] = position
  end
  block.stale = true
  block.draw = type(view) == 'function' and view or function()
    return view
  end
  if not self.first_stale then
    -- Each change makes Tree-sitter go over the whole buffer, so a long one is drawn less often.
    local lines = scratch.exists(self.buffer) and api.nvim_buf_line_count(self.buffer) or 0
    vim.defer_fn(function()
      self:flush()
    end, math.min(SHORTEST_FRAME_MS + math.floor(lines / LINES_PER_MS), LONGEST_FRAME_MS))
  end
  self.first_stale = math.min(self.first_stale or position, position)
end

---@param key string
---@return boolean
function Transcript:has(key)
  return self.index[key] ~= nil
end

--- Whether a window of this tab page shows all of a block.
---@param key string
---@return boolean
function Transcript:is_on_screen(key)
  self:flush()
  local block, window = self.blocks[self.index[key]], vim.fn.bufwinid(self.buffer or -1)
  if not block or window == -1 then
    return false
  end
  local first, last = span(block)
  return vim.fn.line('w0', window) <= first and last <= vim.fn.line('w$', window)
end

--- Draws a block again, if it is still there.
---@param key string
function Transcript:refresh(key)
  if self.index[key] then
    self:put(key, self.blocks[self.index[key]].draw)
  end
end

--- Takes a block away. Its key can then be used for a new one at the end.
---@param key string
function Transcript:remove(key)
  if self.index[key] then
    self:put(key, nothing)
    self.index[key] = nil
  end
end

function Transcript:clear()
  self.blocks, self.index = {}, {}
  self:redraw()
end

--- The turn that a line belongs to.
---@param line integer
---@return string?
function Transcript:turn_at(line)
  for position = #self.blocks, 1, -1 do
    local block = self.blocks[position]
    if block.turn and #block.lines > 0 and block.row < line then
      return block.turn
    end
  end
end

--- The buffer, which is made if need be.
---@return integer
function Transcript:open()
  if scratch.exists(self.buffer) then
    return self.buffer
  end
  self.buffer = scratch.create(self.name, 'markdown')
  vim.bo[self.buffer].modifiable = false
  api.nvim_create_autocmd('BufReadCmd', {
    buffer = self.buffer,
    desc = 'Draw the chat again after :edit',
    callback = function()
      self:redraw()
      vim.bo[self.buffer].filetype = 'markdown'
    end,
  })
  self:redraw()
  return self.buffer
end

--- Prepares a window that has just begun to show the buffer.
---@param window integer
function Transcript:arrange(window)
  self:flush()
  api.nvim_win_call(window, function()
    vim.cmd('silent! normal! zE')
    vim.iter(self.blocks):each(fold)
    follow()
  end)
end

--- Scrolls every window to the end, from where it follows what comes.
function Transcript:show_end()
  self:flush()
  for _, window in ipairs(vim.fn.win_findbuf(self.buffer or -1)) do
    api.nvim_win_call(window, follow)
  end
end

--- Draws what has changed. A window whose cursor is on the last line stays on the last line.
function Transcript:flush()
  local first = self.first_stale
  self.first_stale = nil
  if not (first and scratch.exists(self.buffer)) then
    return
  end
  local windows, following = vim.fn.win_findbuf(self.buffer), {}
  for _, window in ipairs(windows) do
    following[window] = api.nvim_win_call(window, function()
      return math.max(vim.fn.line('.'), vim.fn.foldclosedend('.')) == vim.fn.line('$')
    end)
  end
  local changed = self:draw_from(first)
  for _, window in ipairs(windows) do
    api.nvim_win_call(window, function()
      vim.iter(changed):each(fold)
      if following[window] then
        follow()
      end
    end)
  end
end

---@private
function Transcript:redraw()
  if not scratch.exists(self.buffer) then
    return
  end
  api.nvim_buf_clear_namespace(self.buffer, NAMESPACE, 0, -1)
  scratch.write(self.buffer, { self.title })
  for _, block in ipairs(self.blocks) do
    block.lines, block.stale, block.extmark = {}, true, nil
  end
  self:draw_from(1)
  for _, window in ipairs(vim.fn.win_findbuf(self.buffer)) do
    self:arrange(window)
  end
end

---@private
---@param first integer
---@return treadle.Block[] changed
function Transcript:draw_from(first)
  local above ---@type treadle.Block?
  for position = math.min(first - 1, #self.blocks), 1, -1 do
    if #self.blocks[position].lines > 0 then
      above = self.blocks[position]
      break
    end
  end
  local changed = {}
  for position = first, #self.blocks do
    local block = self.blocks[position]
    block.row = above and above.row + #above.lines or 1
    if block.stale then
      self:draw(block, above)
      changed[#changed + 1] = block
    end
    above = #block.lines > 0 and block or above
  end
  return changed
end

--- Rewrites only from the first line that differs, so that marks and highlighting above it stay.
---@private
---@param block treadle.Block
---@param above? treadle.Block
function Transcript:draw(block, above)
  local view = block.draw()
  local joined = #view.lines == 0 or (view.compact and above and above.view.compact)
  local lines = vim.list_extend(joined and {} or { '' }, view.lines)
  local same = 0
  while same < #lines and lines[same + 1] == block.lines[same + 1] do
    same = same + 1
  end
  if same < math.max(#lines, #block.lines) then
    local tail = vim.list_slice(lines, same + 1)
    scratch.write(self.buffer, tail, block.row + same, block.row + #block.lines)
  end
  block.view, block.lines, block.stale = view, lines, false
  self:highlight(block)
end

---@private
---@param block treadle.Block
function Transcript:highlight(block)
  if block.extmark then
    api.nvim_buf_del_extmark(self.buffer, NAMESPACE, block.extmark)
    block.extmark = nil
  end
  local view = block.view
  if view.mark or view.highlight then
    local first, last = span(block)
    block.extmark = api.nvim_buf_set_extmark(self.buffer, NAMESPACE, first - 1, 0, {
      hl_group = view.mark or view.highlight,
      end_row = (view.mark and first or last) - 1,
      end_col = #(view.mark and view.lines[1]:match('^%S*') or view.lines[#view.lines]),
      right_gravity = true,
    })
  end
end

return Transcript
