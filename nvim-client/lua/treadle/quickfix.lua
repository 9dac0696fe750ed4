-- The agent's changes as a quickfix list. Unless the user asks for it, it never takes the place of
-- a list that they may be working through, and never opens a window or moves the cursor.

local M = {}

local TITLE = 'Treadle changes'

---@param number integer|'$' Its place in the stack, or 0 for the current list.
---@return { id: integer, nr: integer, idx: integer, size: integer, title: string, winid: integer }
local function list(number)
  return vim.fn.getqflist({ nr = number, id = 0, idx = 0, size = 0, title = 0, winid = 0 })
end

--- The newest list, if it is ours. Using it again keeps the user's lists from being pushed out.
local function reusable()
  local newest = list('$')
  return newest.title == TITLE and newest or nil
end

---@param items table[]
---@param own? { id: integer } The list to replace. Without one, a list is added.
local function fill(items, own)
  local what = own and { id = own.id } or { nr = '$' }
  what.title, what.items = TITLE, items
  vim.fn.setqflist({}, own and 'r' or ' ', what)
end

---@param id integer
local function make_current(id)
  vim.cmd(('silent %dchistory'):format(vim.fn.getqflist({ id = id, nr = 0 }).nr))
end

---@param items table[]
local function replace(items)
  fill(items, reusable())
  make_current(list('$').id)
end

--- Makes these the current list, and opens it.
---@param items table[]
---@param title? string For another list than that of the changes, which is then left as it is.
function M.open(items, title)
  if title then
    vim.fn.setqflist({}, ' ', { nr = '$', title = title, items = items })
  else
    replace(items)
  end
  vim.cmd('stopinsert | botright copen')
end

--- Puts these at the top of the stack, and leaves the current list and its window as they are.
---@param items table[]
local function queue(items)
  local current, own = list(0), reusable()
  own = own and own.id ~= current.id and own or nil
  local capacity = vim.fn.exists('+chistory') == 1 and vim.o.chistory or 10
  if not own and current.nr == 1 and list('$').nr >= capacity then
    return -- One more list would push the current one out.
  end
  local view = current.winid ~= 0 and vim.api.nvim_win_call(current.winid, vim.fn.winsaveview)
  fill(items, own)
  make_current(current.id)
  if view then
    vim.api.nvim_win_call(current.winid, function()
      vim.fn.winrestview(view)
    end)
  end
end

--- Makes these the current list, or if that is in use, a newer one, which `:cnewer` reaches.
---@param items table[]
function M.offer(items)
  local current = list(0)
  local partway = current.idx > 1 and current.idx < current.size
  local in_use = current.title ~= TITLE or partway or current.winid == vim.fn.win_getid()
  if current.size > 0 and in_use then
    queue(items)
  else
    replace(items)
  end
end

--- Whether the current list is that of the changes.
---@return boolean
function M.is_current()
  return list(0).title == TITLE
end

--- Changes that list in place. The entry after one that has gone becomes the current one.
---@param items table[]
function M.update(items)
  local current = list(0)
  if current.title == TITLE then
    fill(items, current)
    vim.fn.setqflist({}, 'a', { idx = math.max(1, math.min(current.idx, #items)) })
  end
end

return M
