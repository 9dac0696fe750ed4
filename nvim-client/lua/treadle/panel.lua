-- The two windows of a chat: its transcript, with its prompt below. A tab page has at most one such
-- pair. Windows are found by what they show, so the user may split and move them freely.

local chats = require('treadle.chats')
local config = require('treadle.config')
local goal = require('treadle.goal')
local prompt = require('treadle.prompt')
local scratch = require('treadle.scratch')
local settings = require('treadle.settings')
local text = require('treadle.text')

local api = vim.api

local M = {}

local PLAIN = {
  number = false,
  relativenumber = false,
  signcolumn = 'no',
  foldcolumn = '0',
  statuscolumn = '',
  colorcolumn = '',
  spell = false,
  list = false,
  wrap = true,
  linebreak = true,
  breakindent = true,
  -- Nothing that the user approves or sends may be hidden from them.
  conceallevel = 0,
  winfixwidth = true,
}

local LOOKS = {
  chat = vim.tbl_extend('error', PLAIN, {
    foldmethod = 'manual',
    foldenable = true,
    foldlevel = 0,
    foldminlines = 1,
    foldtext = '',
    smoothscroll = true,
    scrolloff = 0,
    winbar = "%{v:lua.require'treadle.panel'.title()}%<",
  }),
  prompt = vim.tbl_extend('error', PLAIN, {
    foldenable = false,
    winfixheight = true,
    winbar = "%{v:lua.require'treadle.panel'.hint()}%<",
  }),
}

--- The window of this tab page that shows any chat's transcript or prompt.
---@param kind 'chat'|'prompt'
---@return integer?
local function window_of(kind)
  return vim.iter(api.nvim_tabpage_list_wins(0)):find(function(window)
    local name = api.nvim_buf_get_name(api.nvim_win_get_buf(window))
    return vim.startswith(name, ('treadle://%s/'):format(kind))
  end)
end

---@param window? integer
local function close(window)
  if window and api.nvim_win_is_valid(window) and not pcall(api.nvim_win_close, window, false) then
    -- The last window cannot close.
    api.nvim_win_call(window, vim.cmd.enew)
  end
end

local group = api.nvim_create_augroup('treadle.panel', {})

api.nvim_create_autocmd('WinLeave', {
  group = group,
  desc = 'Remember in which window the user last worked on a file',
  callback = function()
    if vim.bo.buftype == '' then
      vim.t.treadle_file_window = api.nvim_get_current_win()
    end
  end,
})

--- A window of this tab page that shows a file: the current one, the one last worked in, or any.
---@param except? integer
---@return integer?
function M.file_window(except)
  local all, previous = api.nvim_tabpage_list_wins(0), vim.fn.win_getid(vim.fn.winnr('#'))
  local recent = { api.nvim_get_current_win(), vim.t.treadle_file_window or 0, previous }
  return vim.iter(vim.list_extend(recent, all)):find(function(window)
    return vim.list_contains(all, window)
      and window ~= except
      and vim.bo[api.nvim_win_get_buf(window)].buftype == ''
  end)
end

--- Moves a file that `:edit` or a picker has opened in one of the chat's windows next door.
---@param window integer
---@param own integer The buffer that it showed.
local function evict(window, own)
  local target, file = M.file_window(window), api.nvim_get_current_buf()
  local displaced = window == api.nvim_get_current_win() and vim.bo.buftype == ''
  if displaced and target and scratch.exists(own) then
    local cursor = api.nvim_win_get_cursor(window)
    api.nvim_win_set_buf(target, file)
    api.nvim_win_set_cursor(target, cursor)
    api.nvim_win_set_buf(window, own)
    api.nvim_set_current_win(target)
  end
end

---@param chat treadle.Chat
---@param kind 'chat'|'prompt'
---@param buffer integer
local function map_keys(chat, kind, buffer)
  scratch.map(buffer, 'n', 'q', M.close, 'Close the chat')
  scratch.map(buffer, 'n', '<C-c>', '<Plug>(treadle-stop)', 'Stop the turn')
  scratch.map(buffer, 'n', 'g?', '<Cmd>help treadle-keys<CR>', 'List the keys')
  if kind == 'prompt' then
    scratch.map(buffer, 'n', '<CR>', '<Plug>(treadle-send)', 'Send, or answer what waits')
    scratch.map(buffer, { 'n', 'i' }, '<C-s>', '<Plug>(treadle-send)', 'Send')
    scratch.map(buffer, 'i', '<C-c>', function()
      vim.cmd(chat:state() == 'idle' and 'stopinsert' or 'Treadle stop')
    end, 'Stop the turn, or leave Insert mode')
  else
    scratch.map(buffer, 'n', '<CR>', M.activate, 'Open the fold or file, or answer what waits')
    scratch.map(buffer, 'n', 'gf', M.follow_reference, 'Open the file beside the chat')
    for _, key in ipairs({ 'i', 'a', 'I', 'A', 'o' }) do
      scratch.map(buffer, 'n', key, '<Plug>(treadle-open)', 'Write a message')
    end
  end
end

--- Makes a buffer look right in whichever window shows it, and close together with its partner.
---@param chat treadle.Chat
---@param kind 'chat'|'prompt'
---@param buffer integer
local function furnish(chat, kind, buffer)
  if vim.b[buffer].treadle then
    return
  end
  vim.b[buffer].treadle = kind
  api.nvim_create_autocmd('BufWinEnter', {
    buffer = buffer,
    callback = function()
      scratch.dress(0, LOOKS[kind])
      vim.opt_local.fillchars:append({ fold = ' ', eob = ' ' })
      if kind == 'chat' then
        chat.transcript:arrange(api.nvim_get_current_win())
      end
    end,
  })
  api.nvim_create_autocmd('WinClosed', {
    buffer = buffer,
    callback = vim.schedule_wrap(function()
      -- After `:only`, the partner is what the user wants to see.
      if not window_of(kind) and vim.fn.winnr('$') > 1 then
        M.close()
      end
    end),
  })
  api.nvim_create_autocmd('BufWinLeave', {
    buffer = buffer,
    callback = function()
      if api.nvim_get_current_buf() == buffer then
        vim.schedule_wrap(evict)(api.nvim_get_current_win(), buffer)
      end
    end,
  })
  map_keys(chat, kind, buffer)
end

--- Shows a chat in this tab page. The cursor stays where it is.
---@param chat treadle.Chat
function M.show(chat)
  local options = config.get()
  chats.prefer(chat)
  local transcript, draft = chat.transcript:open(), prompt.open(chat)
  furnish(chat, 'chat', transcript)
  furnish(chat, 'prompt', draft)
  local width = options.width < 1 and vim.o.columns * options.width or options.width --[[@as number]]
  local top = window_of('chat')
    or api.nvim_open_win(transcript, false, {
      split = options.side,
      win = -1,
      width = math.max(1, math.floor(width)),
    })
  local bottom = window_of('prompt')
    or api.nvim_open_win(draft, false, {
      split = 'below',
      win = top,
      height = math.ceil(options.prompt_height) + 1,
    })
  for window, buffer in pairs({ [top] = transcript, [bottom] = draft }) do
    if api.nvim_win_get_buf(window) ~= buffer then
      api.nvim_win_set_buf(window, buffer)
    end
  end
end

api.nvim_create_autocmd('WinClosed', {
  group = group,
  desc = 'Give the rows of a closed quickfix window to the transcript, and not to the prompt',
  callback = function(event)
    if vim.bo[event.buf].buftype == 'quickfix' then
      vim.schedule(function()
        local window = window_of('chat') and window_of('prompt')
        if window then
          api.nvim_win_set_height(window, math.ceil(config.get().prompt_height) + 1)
        end
      end)
    end
  end,
})

--- Shows a chat and starts typing at the end of its prompt.
---@param chat treadle.Chat
function M.focus(chat)
  M.show(chat)
  api.nvim_set_current_win(assert(window_of('prompt')))
  api.nvim_win_set_cursor(0, { vim.fn.line('$'), 0 })
  vim.cmd.startinsert({ bang = true })
end

function M.close()
  close(window_of('prompt'))
  close(window_of('chat'))
end

--- Whether this tab page shows the chat, or with none given, any chat.
---@param chat? treadle.Chat
---@return boolean
function M.shows(chat)
  local window = window_of('chat')
  return window ~= nil and (not chat or api.nvim_win_get_buf(window) == chat.transcript.buffer)
end

--- Whether the user is in this chat's windows and in the middle of nothing, so that a dialog would
--- not catch keys that are meant for something else.
---@param chat treadle.Chat
---@return boolean
function M.has_attention(chat)
  local buffer, mode = api.nvim_get_current_buf(), api.nvim_get_mode()
  return (buffer == chat.transcript.buffer or buffer == chat.prompt)
    and (mode.mode == 'n' or mode.mode == 'i')
    and not mode.blocking
    and prompt.draft(chat) == ''
end

--- Moves to a window for files, making one if there is none.
function M.leave()
  local window = M.file_window()
  if window then
    api.nvim_set_current_win(window)
  else
    vim.cmd(config.get().side == 'left' and 'botright vnew' or 'topleft vnew')
  end
end

--- Opens a file in a window for files. The name is never parsed as part of a command.
---@param path string
function M.edit(path)
  local buffer = vim.fn.bufadd(path)
  M.leave()
  vim.bo[buffer].buflisted = true
  api.nvim_set_current_buf(buffer)
end

--- The file that is named under the cursor, as in `src/a.py:12` or `src/a.py#L12`.
---@param chat treadle.Chat
---@return string? path
---@return integer? line
local function reference(chat)
  local name = vim.fn.expand('<cfile>'):gsub('#L%d.*', '')
  local path = vim.startswith(name, '/') and name or vim.fs.joinpath(chat.cwd, name)
  local file = vim.uv.fs_stat(path)
  if file and file.type == 'file' then
    local from = math.max(1, vim.fn.col('.') - #name)
    return path, tonumber(api.nvim_get_current_line():match(vim.pesc(name) .. '[:#]L?(%d+)', from))
  end
end

function M.follow_reference()
  local path, line = reference(chats.current())
  if not path then
    return vim.notify('Treadle: No file is named under the cursor.')
  end
  M.edit(path)
  if line then
    api.nvim_win_set_cursor(0, { math.max(1, math.min(line, vim.fn.line('$'))), 0 })
  end
end

--- Does the obvious thing for the line under the cursor in a transcript.
function M.activate()
  local chat = chats.current()
  if vim.fn.foldclosed('.') ~= -1 then
    vim.cmd('normal! zo')
  elseif #chat.requests > 0 then
    vim.cmd('Treadle answer')
  elseif reference(chat) then
    M.follow_reference()
  elseif vim.fn.foldlevel('.') > 0 then
    vim.cmd('normal! zc')
  end
end

--- The transcript's window bar.
---@return string
function M.title()
  local chat = chats.of_buffer(0)
  if not chat then
    return ''
  end
  local parts = settings.describe(chat)
  local kind = chat.agent and 'Sub-agent ' .. text.label(chat.agent.name, 20)
    or chat.worktree and 'Worktree'
  parts[#parts + 1] = goal.state(chat)
  local prefix = kind and kind .. ' · ' or ''
  if api.nvim_strwidth(prefix .. table.concat(parts, ' · ')) > api.nvim_win_get_width(0) then
    -- The end is cut off, and the model's name matters less than what it may do.
    local model = table.remove(parts, 1)
    parts[#parts + 1] = model
  end
  parts[#parts + 1] = chat.name and text.label(chat.name, 40)
  return prefix .. table.concat(parts, ' · ')
end

--- The prompt's window bar.
---@return string
function M.hint()
  local chat = chats.of_buffer(0)
  local state = chat and chat:state() or 'idle'
  if chat and chat.is_silent and state == 'working' then
    return 'Nothing from the model for a while…'
  elseif not config.get().keys then
    return state
  elseif chat and state == 'waiting' and prompt.draft(chat) ~= '' then
    -- CTRL-S would send the draft.
    return 'Waiting · :Treadle answer'
  end
  return ({
    idle = 'CTRL-S sends · @ files · g? help',
    working = 'Working… CTRL-C stops · CTRL-S steers',
    waiting = 'Waiting · CTRL-S answers',
  })[state]
end

return M
