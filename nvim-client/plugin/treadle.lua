-- Defines `:Treadle` and the <Plug> mappings. The rest of the plugin loads on first use.

if vim.g.loaded_treadle then
  return
end
vim.g.loaded_treadle = true

if vim.fn.has('nvim-0.10') == 0 then
  vim.notify('Treadle needs Neovim 0.10 or later.', vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command('Treadle', function(invocation)
  require('treadle.commands').execute(invocation)
end, {
  nargs = '*',
  range = true,
  desc = 'Work with the Treadle coding agent',
  complete = function(lead, line, column)
    return require('treadle.commands').complete(lead, line:sub(1, column))
  end,
})

vim.api.nvim_create_autocmd('SessionLoadPost', {
  group = vim.api.nvim_create_augroup('treadle.session', {}),
  desc = 'Drop the empty likenesses of a chat that a session restores, which could send nothing',
  callback = vim.schedule_wrap(function()
    for _, buffer in ipairs(vim.fn.getbufinfo()) do
      local is_likeness = vim.startswith(buffer.name, 'treadle://')
        and not buffer.variables.treadle
        and table.concat(vim.fn.getbufline(buffer.bufnr, 1, 2), '\n') == ''
      if is_likeness then
        vim.api.nvim_buf_delete(buffer.bufnr, { force = true })
      end
    end
  end),
})

local function plug(mode, name)
  vim.keymap.set(mode, ('<Plug>(treadle-%s)'):format(name), ('<Cmd>Treadle %s<CR>'):format(name))
end

local mapped = 'open toggle add diagnostics send stop answer accept decline changes diff undo redo'
  .. ' new threads model'
for name in vim.gsplit(mapped, ' ') do
  plug('n', name)
end
for name, mode in pairs({ send = 'i', stop = 'i', add = 'x', diagnostics = 'x', keep = 'x' }) do
  plug(mode, name)
end
vim.keymap.set('n', '<Plug>(treadle-keep)', '<Cmd>.Treadle keep<CR>')

for group, link in pairs({
  TreadleRunning = 'DiagnosticInfo',
  TreadleDone = 'DiagnosticOk',
  TreadleWarning = 'DiagnosticWarn',
  TreadleError = 'DiagnosticError',
  TreadleMuted = 'Comment',
}) do
  vim.api.nvim_set_hl(0, group, { link = link, default = true })
end
