-- `:Treadle worktree`: threads that work in a copy of the checkout, and what becomes of their work.

local async = require('treadle.async')
local buffers = require('treadle.buffers')
local changes = require('treadle.changes')
local chats = require('treadle.chats')
local panel = require('treadle.panel')
local quickfix = require('treadle.quickfix')
local server = require('treadle.server')
local text = require('treadle.text')
local threads = require('treadle.threads')
local undo = require('treadle.undo')

local M = {}

--- Each gets the chat to report in, the worktree as the server lists it, and the user's arguments.
---@type table<string, async fun(chat: treadle.Chat, tree: table, call: treadle.Call)>
local ACTIONS = {}

---@async
local function request(verb, tree, params)
  params = vim.tbl_extend('error', { threadId = tree.threadId }, params or {})
  return server.request('treadle/worktree/' .. verb, params)
end

---@async
local function apply(chat, tree, params)
  local result = request('apply', tree, params)
  buffers.reload()
  undo.report(chat, {
    { result.applied, 'Applied to your checkout: %s.' },
    {
      result.conflicts,
      'Not applied, because your edits conflict: %s. '
        .. "`:Treadle worktree overwrite FILE` takes the thread's version.",
    },
    { result.skipped, 'Not applied, because it is protected, too large or not writable: %s.' },
    { result.ignored, 'Not applied unless you name it, because git ignores it: %s.' },
  })
  if #result.applied > 0 then
    chat:announce('FilesChanged', { paths = result.applied })
  end
end

function ACTIONS.apply(chat, tree, call)
  apply(chat, tree, { paths = call.paths })
end

function ACTIONS.overwrite(chat, tree, call)
  local paths = call.paths or error('Name the files to overwrite.', 0)
  apply(chat, tree, { paths = paths, overwrite = true })
end

function ACTIONS.unapply(chat, tree, call)
  local result = request('undo', tree, { paths = call.paths })
  buffers.reload()
  undo.report(chat, {
    { result.restored, 'Taken out of your checkout: %s.' },
    { result.conflicts, 'Left alone, because later edits conflict: %s.' },
    { result.skipped, 'Left alone, because it cannot be written: %s.' },
  })
  if #result.restored > 0 then
    chat:announce('FilesChanged', { paths = result.restored })
  end
end

function ACTIONS.changes(_, tree)
  local files = request('changes', tree).files
  if #files == 0 then
    return async.notify('There is nothing to apply.')
  end
  for _, file in ipairs(files) do
    file.path = vim.fs.joinpath(tree.path, text.relative(file.path, tree.checkout))
  end
  quickfix.open(changes.entries(files), 'Treadle worktree')
end

function ACTIONS.branch(chat, tree, call)
  local result = request('keep', tree, { branch = call.words[1] })
  undo.report(chat, {
    { { result.branch }, 'The work is on the branch %s.' },
    { result.skipped, 'Left out, because it is in a submodule or under a filter: %s.' },
    { result.ignored, 'Left out, because git ignores it: %s.' },
  })
end

--- What a worktree holds, in a few words.
local function holdings(tree)
  local parts = { tree.error }
  parts[#parts + 1] = #tree.changed > 0 and text.count(#tree.changed, 'file') .. ' to apply' or nil
  parts[#parts + 1] = #tree.ignored > 0 and text.count(#tree.ignored, 'ignored file') or nil
  parts[#parts + 1] = tree.commits > 0 and text.count(tree.commits, 'commit') or nil
  parts[#parts + 1] = tree.branch and 'branch ' .. tree.branch
  return #parts > 0 and text.label(table.concat(parts, ', ')) or 'nothing to apply'
end

function ACTIONS.discard(chat, tree)
  local question = ('Discard the worktree, and lose its work (%s)?'):format(holdings(tree))
  if not tree.holdsWork or async.confirm(question, 'Discard it') then
    request('discard', tree, { force = tree.holdsWork })
    chat:notice('The worktree is discarded.')
  end
end

M.VERBS = { 'new', 'fork', 'list', unpack(vim.tbl_keys(ACTIONS)) }

---@async
---@param chat treadle.Chat
---@param tree table
local function offer_actions(chat, tree)
  local choices = {
    { label = 'List its changes', value = 'changes' },
    { label = 'Apply them to the checkout', value = 'apply' },
    { label = 'Put them on a branch', value = 'branch' },
    { label = 'Discard it', value = 'discard' },
  }
  choices[#choices + 1] = not tree.leftover and { label = 'Open its thread', value = 'open' } or nil
  local verb = async.select('Worktree: ' .. holdings(tree), choices)
  if verb == 'open' then
    threads.open(chats.of_thread(tree.threadId) or chats.add(chat.folder, tree.threadId))
  elseif verb then
    ACTIONS[verb](chat, tree, { words = {} })
  end
end

---@async
---@param trees table[]
local function pick(trees)
  local choices = { { label = 'Start a thread in a new worktree', value = 'new' } }
  for _, tree in ipairs(trees) do
    local found, read = pcall(server.request, 'thread/read', { threadId = tree.threadId })
    local name = found and threads.title(read.thread) or 'A deleted thread'
    local label = ('%s · %s'):format(
      text.label(name ~= '' and name or 'No message yet', 50),
      holdings(tree)
    )
    choices[#choices + 1] = { label = label, value = tree }
  end
  return async.select('Worktrees', choices)
end

local function start()
  local chat = chats.add(threads.folder())
  chat.wants_worktree = true
  threads.open(chat)
end

---@async
---@param verb? string
---@param call treadle.Call What follows the verb.
function M.run(verb, call)
  if verb and not vim.list_contains(M.VERBS, verb) then
    error('See :help treadle-worktrees for what may follow :Treadle worktree.', 0)
  elseif verb == 'new' then
    return start()
  end
  local chat = chats.current()
  if verb == 'fork' then
    return threads.fork(chat, { worktree = true })
  end
  local trees = server.request('treadle/worktree/list', { cwd = chat.folder }).data
  local own = vim.iter(trees):find(function(tree)
    return chat.worktree ~= nil and tree.path == chat.worktree.path
  end)
  if ACTIONS[verb] then
    panel.show(chat)
    return ACTIONS[verb](chat, own or error('This thread has no worktree.', 0), call)
  end
  local tree = not verb and own or pick(trees)
  if tree == 'new' then
    start()
  elseif tree then
    offer_actions(chat, tree)
  end
end

return M
