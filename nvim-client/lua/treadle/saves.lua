-- Tells a running server of each save. Where a command's writes cannot be observed, that is how undo
-- tells the user's work from the agent's, also if the command is another editor's.

local async = require('treadle.async')
local buffers = require('treadle.buffers')
local chats = require('treadle.chats')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

-- A server that hangs must not keep the user from saving.
local PATIENCE_MS = 2000

local function report(event)
  if not (server.has('saves') and vim.startswith(event.match, '/')) then
    return
  end
  local any_at_work = vim.iter(chats.all()):any(function(chat)
    return chat:state() ~= 'idle'
  end)
  -- Another editor's server is told only the path.
  local content = any_at_work and buffers.text(event.buf) or ''
  -- A text that is not the one saved leaves the file in doubt, so undo still leaves it alone.
  local saving = { path = event.match, text = text.is_utf8(content) and content or '' }
  async.block(PATIENCE_MS, function()
    return server.request('treadle/buffers/saving', saving)
  end)
end

--- Call it again for each turn. The newest autocommand runs last, and so after any format on save.
function M.watch()
  vim.api.nvim_create_autocmd({ 'BufWritePre', 'FileWritePre', 'FileAppendPre' }, {
    group = vim.api.nvim_create_augroup('treadle.saves', {}),
    -- While it waits, messages from the server may reload buffers, which takes autocommands.
    nested = true,
    callback = report,
  })
end

return M
