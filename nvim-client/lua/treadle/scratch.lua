-- Buffers that hold the model's text. None is a file, is saved anywhere or obeys a modeline.

local config = require('treadle.config')

local M = {}

-- The most that Neovim's own dialog for an approval takes, at 80 columns.
local DIALOG_ROWS = 12

---@param name string
---@param filetype? string
---@return integer buffer
function M.create(name, filetype)
  name = 'treadle://' .. name
  -- A restored session or `:bdelete` leaves an empty buffer of this name behind.
  for _, stale in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_get_name(stale) == name then
      vim.api.nvim_buf_delete(stale, { force = true })
    end
  end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.bo[buffer].modeline = false
  vim.bo[buffer].undofile = false
  vim.api.nvim_buf_set_name(buffer, name)
  if filetype then
    -- A failing file type plugin, say for want of a parser, costs only the highlighting.
    vim.api.nvim_buf_call(buffer, function()
      pcall(vim.cmd.setlocal, 'filetype=' .. filetype)
    end)
  end
  return buffer
end

--- Replaces lines, also where the user may not. The change cannot be undone.
---@param buffer integer
---@param lines string[]
---@param first? integer
---@param last? integer
function M.write(buffer, lines, first, last)
  local options = vim.bo[buffer]
  local modifiable, undolevels = options.modifiable, options.undolevels
  options.modifiable, options.undolevels = true, -1
  vim.api.nvim_buf_set_lines(buffer, first or 0, last or -1, true, lines)
  options.modifiable, options.undolevels = modifiable, undolevels
end

---@param buffer? integer
---@return boolean
function M.exists(buffer)
  return buffer ~= nil and vim.api.nvim_buf_is_loaded(buffer)
end

--- Shows Markdown at the top of the screen, for the user to read while a dialog asks about it.
---@param name string
---@param lines string[]
---@return integer buffer
function M.show(name, lines)
  local buffer = M.create(name, 'markdown')
  M.write(buffer, lines)
  local window = vim.api.nvim_open_win(buffer, false, { split = 'above', win = -1 })
  M.dress(window, { wrap = true, conceallevel = 0, foldenable = false })
  return buffer
end

--- Floats lines over the top of the screen, above Neovim's own dialogs and beneath a picker's
--- window. If they do not fit, the border says so.
---@param name string
---@param lines string[]
---@return integer buffer
function M.float(name, lines)
  local buffer = M.create(name)
  M.write(buffer, lines)
  local window = vim.api.nvim_open_win(buffer, false, {
    relative = 'editor',
    row = 0,
    col = 0,
    width = math.max(vim.o.columns - 2, 1),
    height = 1,
    style = 'minimal',
    border = 'single',
    focusable = false,
    zindex = 40,
  })
  M.dress(window, { wrap = true, conceallevel = 0, foldenable = false })
  local needed = vim.api.nvim_win_text_height(window, {}).all
  local room = math.max(vim.o.lines - DIALOG_ROWS - 2, 1)
  local warning = (' %d MORE ROWS: dismiss the dialog to read them '):format(needed - room)
  vim.api.nvim_win_set_config(window, {
    height = math.min(needed, room),
    footer = needed > room and { { warning, 'TreadleError' } } or nil,
  })
  return buffer
end

---@param buffer? integer
function M.delete(buffer)
  if buffer and vim.api.nvim_buf_is_valid(buffer) then
    vim.api.nvim_buf_delete(buffer, { force = true })
  end
end

--- Gives a buffer a default key, unless the user has turned those off.
---@param buffer integer
---@param mode string|string[]
---@param key string
---@param action string|function
---@param description string
function M.map(buffer, mode, key, action, description)
  if config.get().keys then
    vim.keymap.set(mode, key, action, { buffer = buffer, nowait = true, desc = description })
  end
end

--- Sets options that hold only while the window shows its present buffer.
---@param window integer
---@param options table<string, any>
function M.dress(window, options)
  for name, value in pairs(options) do
    vim.api.nvim_set_option_value(name, value, { win = window, scope = 'local' })
  end
end

return M
