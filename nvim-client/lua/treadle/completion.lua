-- Completes `@file` and `$skill` in a prompt as they are typed, in Neovim's own menu.

local async = require('treadle.async')
local context = require('treadle.context')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

--- The `@…` or `$…` that ends at the cursor.
---@return string?
local function typed()
  local before = vim.api.nvim_get_current_line():sub(1, vim.fn.col('.') - 1)
  return (' ' .. before):match('%s([@$]%S*)$')
end

---@async
---@param chat treadle.Chat
---@param query string
local function files(chat, query)
  local paths = {}
  if query == '' then
    for _, buffer in ipairs(vim.fn.getbufinfo({ buflisted = 1 })) do
      if vim.startswith(buffer.name, '/') then
        paths[#paths + 1] = chat:name_of(buffer.name)
      end
    end
  else
    local search = { query = query, roots = { chat.cwd }, cancellationToken = 'prompt' }
    for _, file in ipairs(server.request('fuzzyFileSearch', search).files) do
      paths[#paths + 1] = file.path
    end
  end
  return vim.tbl_map(function(path)
    return { word = context.mention(path), equal = 1 }
  end, paths)
end

---@async
---@param chat treadle.Chat
---@param query string
local function skills(chat, query)
  local items = {}
  for name, skill in vim.spairs(context.skills(chat)) do
    if vim.startswith(name, query) then
      items[#items + 1] =
        { word = '$' .. name, menu = text.label(skill.description, 40), equal = 1 }
    end
  end
  return items
end

---@param chat treadle.Chat
---@param buffer integer
function M.attach(chat, buffer)
  local offered
  local function offer()
    local word = typed()
    -- Moving through the menu changes the text too, and must not start another search.
    if word == offered or vim.fn.complete_info({ 'selected' }).selected >= 0 then
      return
    end
    offered = word
    if not (word and server.greeting()) then
      return
    end
    async.run_in_background(function()
      local items = (word:sub(1, 1) == '@' and files or skills)(chat, word:sub(2))
      local typing = vim.api.nvim_get_current_buf() == buffer and vim.fn.mode() == 'i'
      if typing and typed() == word then
        -- The menu only offers: it must not replace what is being typed.
        local scope = vim.fn.has('nvim-0.11') == 1 and vim.bo or vim.o
        local completeopt = scope.completeopt
        scope.completeopt = 'menuone,noselect'
        vim.fn.complete(vim.fn.col('.') - #word, items)
        scope.completeopt = completeopt
      end
    end)
  end
  vim.api.nvim_create_autocmd({ 'TextChangedI', 'TextChangedP' }, {
    buffer = buffer,
    callback = offer,
  })
  vim.api.nvim_create_autocmd('CompleteDone', {
    buffer = buffer,
    desc = 'Do not offer a word again that was just chosen',
    callback = function()
      offered = vim.v.completed_item.word or offered
    end,
  })
end

--- Ends completion and leaves the text alone. Until it ends, its menu covers the prompt and no
--- request opens.
function M.close()
  if vim.fn.mode(1) == 'ic' then
    vim.api.nvim_feedkeys(vim.keycode('<C-x><C-z>'), 'in', false)
  end
end

return M
