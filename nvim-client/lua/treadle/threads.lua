-- Opening threads as chats: new ones, stored ones and forks.

local account = require('treadle.account')
local async = require('treadle.async')
local chats = require('treadle.chats')
local context = require('treadle.context')
local panel = require('treadle.panel')
local prompt = require('treadle.prompt')
local render = require('treadle.render')
local scratch = require('treadle.scratch')
local server = require('treadle.server')
local text = require('treadle.text')
local trust = require('treadle.trust')

local M = {}

local PAGE_SIZE = 100

--- The folder that a new chat, or a list of threads, is for.
---@return string
function M.folder()
  local chat = chats.find()
  return chat and chat.folder or vim.fn.getcwd()
end

--- Goes to a chat's prompt at once, and has its thread ready by the time the user has typed.
---@param chat treadle.Chat
function M.open(chat)
  panel.focus(chat)
  if not chat.loaded then
    chat.transcript:remove('failure')
    async.run(function()
      -- If the user has begun to type, the question of trust waits until they send.
      if not trust.has_questions(chat.folder) or panel.has_attention(chat) then
        chat.load()
      end
      account.advise(chat)
    end, function(failure)
      if failure then
        chat.transcript:put('failure', render.notice(failure, 'TreadleError'))
      end
    end)
  end
end

function M.new()
  M.open(chats.add(vim.fn.getcwd()))
end

---@param thread table
local function open_stored(thread)
  M.open(chats.of_thread(thread.id) or chats.add(thread.cwd, thread.id))
end

--- A page of this folder's threads, or of those anywhere that contain `term`.
---@async
---@param term? string
---@param cursor? string
---@return { thread: table, snippet?: string }[] entries
---@return string? next_cursor
local function page(term, cursor)
  local query = { limit = PAGE_SIZE, cursor = cursor, sortKey = 'updated_at', searchTerm = term }
  if term then
    local found = server.request('thread/search', query)
    return found.data, found.nextCursor
  end
  local listed = server.request('thread/list', vim.tbl_extend('error', query, { cwd = M.folder() }))
  local entries = vim.tbl_map(function(thread)
    return { thread = thread }
  end, listed.data)
  return entries, listed.nextCursor
end

--- A thread's name, or else the words that it began with.
---@param thread table
---@return string
function M.title(thread)
  return thread.name or context.without_cursor(thread.preview)
end

local function describe(entry)
  local thread = entry.thread
  local parts = { os.date('%b %d %H:%M', thread.updatedAt), text.label(M.title(thread), 60) }
  local chat = chats.of_thread(thread.id)
  parts[#parts + 1] = chat and chat:state() ~= 'idle' and ('(%s)'):format(chat:state()) or nil
  parts[#parts + 1] = entry.snippet and '· ' .. text.label(entry.snippet, 60)
  parts[#parts + 1] = thread.cwd ~= M.folder() and text.label(vim.fn.fnamemodify(thread.cwd, ':~'))
    or nil
  return table.concat(parts, '  ')
end

---@async
---@param term? string
---@param cursor? string
function M.pick(term, cursor)
  local entries, next_cursor = page(term, cursor)
  if #entries == 0 then
    return async.notify(term and 'No thread contains that.' or 'This folder has no threads yet.')
  end
  local choices = vim.tbl_map(function(entry)
    return { label = describe(entry), value = entry.thread }
  end, entries)
  choices[#choices + 1] = next_cursor and { label = 'Older threads…', value = 'older' }
  local thread = async.select('Threads', choices)
  if thread == 'older' then
    M.pick(term, next_cursor)
  elseif thread then
    open_stored(thread)
  end
end

---@async
function M.resume_latest()
  local entry = page()[1]
  if not entry then
    return async.notify('This folder has no threads yet.')
  end
  open_stored(entry.thread)
end

--- Goes on in a copy of the chat. From the transcript, the copy ends with the turn at the cursor.
---@async
---@param chat treadle.Chat
---@param options? { worktree: boolean }
function M.fork(chat, options)
  local last = chat:turn_at_cursor()
  -- The thread need not be loaded, so this also works on one that another editor has open.
  local source = chat:is_stored() and chat.thread_id or error('There is nothing to fork yet.', 0)
  local params = { threadId = source, lastTurnId = last, excludeTurns = true, treadle = options }
  -- The copy is then resumed, since only that reply says whether it is in plan mode.
  local fork = chats.add(chat.folder, server.request('thread/fork', params).thread.id)
  fork.load()
  if last and last ~= chat.turns[#chat.turns] then
    fork:notice('Files stay as the later turns left them.')
  end
  M.open(fork)
end

---@async
---@param chat treadle.Chat
---@param name? string
function M.rename(chat, name)
  name = name or async.input('Name:', chat.name)
  if name and name ~= '' then
    chat:request('thread/name/set', { name = name })
  end
end

--- Puts the thread away. What is in its prompt moves to a new chat.
---@async
---@param chat treadle.Chat
function M.archive(chat)
  if chat:state() ~= 'idle' then
    error('The thread is still at work. Let it end, or use :Treadle stop.', 0)
  elseif not chat:is_stored() then
    error('There is nothing to archive yet.', 0)
  end
  chat:request('thread/archive')
  chats.remove(chat)
  local draft = prompt.draft(chat)
  if draft ~= '' or panel.shows(chat) then
    local next_chat = chats.add(chat.folder)
    prompt.append(next_chat, draft)
    prompt.set(chat, '')
    M.open(next_chat)
  end
  for _, buffer in pairs({ chat.transcript.buffer, chat.prompt }) do
    scratch.delete(buffer)
  end
  async.notify('The thread is archived.')
end

return M
