-- `:Treadle` and its subcommands: one table, from which they are run and completed.

local agents = require('treadle.agents')
local async = require('treadle.async')
local changes = require('treadle.changes')
local chats = require('treadle.chats')
local compare = require('treadle.compare')
local completion = require('treadle.completion')
local context = require('treadle.context')
local goal = require('treadle.goal')
local grants = require('treadle.grants')
local hooks = require('treadle.hooks')
local jobs = require('treadle.jobs')
local mcp = require('treadle.mcp')
local panel = require('treadle.panel')
local prompt = require('treadle.prompt')
local providers = require('treadle.providers')
local requests = require('treadle.requests')
local scratch = require('treadle.scratch')
local server = require('treadle.server')
local settings = require('treadle.settings')
local threads = require('treadle.threads')
local trust = require('treadle.trust')
local undo = require('treadle.undo')
local worktrees = require('treadle.worktrees')

local M = {}

---@class treadle.Call
---@field text? string All that follows the subcommand, if anything does.
---@field words string[] The same, split at unescaped spaces.
---@field range? treadle.Range
---@field paths? string[] The words as files, for a subcommand that takes those.

---@class treadle.Subcommand
---@field run async fun(call: treadle.Call)
---@field arguments? boolean
---@field complete? fun(lead: string, earlier: string[]): string[]

---@return treadle.Chat
local function existing()
  return chats.find() or error('No chat is open here. Try :Treadle resume.', 0)
end

--- The current chat if it waits, and otherwise any that does.
local function waiting()
  local chat = chats.find()
  return chat and #chat.requests > 0 and chat
    or vim.iter(chats.all()):find(function(other)
      return #other.requests > 0
    end)
    or error('Nothing is waiting for an answer.', 0)
end

--- Accepts or declines. What waits in another chat may not have been seen, so it is shown instead.
---@async
---@param chat treadle.Chat
---@param verdict 'accept'|'decline'
---@param reason? string
local function decide(chat, verdict, reason)
  if chat == chats.find() then
    requests.decide(chat, verdict, reason)
  else
    if reason then
      prompt.prepend(chat, reason)
      async.notify(
        'Nothing was declined: this waits in another chat. Your words are in its prompt.'
      )
    end
    requests.answer(chat)
  end
end

--- The current chat, brought into view.
local function shown()
  local chat = chats.current()
  panel.show(chat)
  return chat
end

---@param chat treadle.Chat
---@param message string
local function send_with_cursor(chat, message)
  prompt.send(chat, message, context.cursor(chat, panel.file_window()))
end

--- Sends context at once if the user said what to do with it, and otherwise adds it to the prompt.
---@param gather fun(chat: treadle.Chat, range?: treadle.Range): string
---@return treadle.Subcommand
local function with_context(gather)
  local function run(call)
    local chat = chats.current()
    if vim.b.treadle and not call.range then
      panel.leave()
    end
    local gathered = gather(chat, call.range)
    if call.text then
      prompt.send(shown(), vim.trim(call.text .. '\n\n' .. gathered))
    else
      prompt.append(chat, gathered)
      threads.open(chat)
    end
  end
  return { run = run, arguments = true }
end

---@param names string[]
---@return string[]?
local function paths_of(names)
  local paths = vim.tbl_map(function(name)
    name = name == '%' and vim.api.nvim_buf_get_name(0) or name
    return vim.fn.resolve(vim.fn.fnamemodify(name, ':p'))
  end, names)
  return #paths > 0 and paths or nil
end

local function complete_file(lead)
  return vim.tbl_map(function(name)
    return vim.fn.escape(name, ' \\')
  end, vim.fn.getcompletion(lead, 'file'))
end

---@param lead string
---@param words string[]
local function starting_with(lead, words)
  local matches = vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, words)
  table.sort(matches)
  return matches
end

--- A subcommand for all files, or for those that are named.
---@param action async fun(chat: treadle.Chat, paths?: string[], range?: treadle.Range)
---@return treadle.Subcommand
local function for_files(action)
  local function run(call)
    action(existing(), paths_of(call.words), call.range)
  end
  return { run = run, arguments = true, complete = complete_file }
end

--- A subcommand that calls `action` with a chat and whatever text follows.
---@param choose fun(): treadle.Chat
---@param action async fun(chat: treadle.Chat, text?: string)
---@param words? string[]|fun(): string[] What completes as its first word.
---@return treadle.Subcommand
local function with_text(choose, action, words)
  local function run(call)
    action(choose(), call.text)
  end
  local function complete(lead, earlier)
    if type(words) == 'function' then
      return #earlier == 0 and starting_with(lead, words()) or {}
    end
    return #earlier == 0 and starting_with(lead, words or {}) or {}
  end
  return { run = run, arguments = true, complete = complete }
end

--- A subcommand that calls `action` with a chat and any further arguments.
---@param choose fun(): treadle.Chat
---@param action async fun(chat: treadle.Chat, ...)
---@return treadle.Subcommand
local function on(choose, action, argument)
  return {
    run = function()
      action(choose(), argument)
    end,
  }
end

---@type table<string, treadle.Subcommand>
local SUBCOMMANDS = {
  open = on(chats.current, threads.open),
  new = { run = threads.new },
  resume = { run = threads.resume_latest },
  add = with_context(context.excerpt),
  diagnostics = with_context(context.diagnostics),
  stop = on(existing, prompt.stop),
  answer = on(waiting, requests.answer),
  accept = on(waiting, decide, 'accept'),
  decline = with_text(waiting, function(chat, reason)
    decide(chat, 'decline', reason)
  end),
  changes = with_text(existing, changes.list, { 'turn' }),
  diff = on(existing, compare.diff),
  keep = for_files(compare.keep),
  undo = for_files(undo.undo),
  redo = for_files(undo.redo),
  earlier = with_text(existing, undo.earlier),
  later = on(existing, undo.later),
  rename = with_text(existing, threads.rename),
  fork = on(existing, threads.fork),
  archive = on(existing, threads.archive),
  plan = on(shown, settings.toggle_plan),
  permissions = with_text(shown, settings.choose_permissions, settings.PERMISSION_NAMES),
  login = with_text(shown, providers.login, providers.ids),
  provider = with_text(shown, providers.choose, providers.ids),
  rules = on(chats.current, grants.manage),
  hooks = on(chats.current, hooks.manage),
  goal = with_text(shown, goal.run, goal.VERBS),
  mcp = on(shown, mcp.manage),
  jobs = on(existing, jobs.manage),
  agents = on(existing, agents.pick),
}

SUBCOMMANDS.toggle = {
  run = function()
    if panel.shows() then
      panel.close()
    else
      threads.open(chats.current())
    end
  end,
}

SUBCOMMANDS.ask = {
  arguments = true,
  run = function(call)
    if call.range then
      SUBCOMMANDS.add.run(call)
    elseif call.text then
      send_with_cursor(shown(), call.text)
    else
      SUBCOMMANDS.open.run(call)
    end
  end,
}

SUBCOMMANDS.send = {
  run = function()
    local chat = existing()
    local draft = prompt.draft(chat)
    completion.close()
    if draft == '' then
      if #chat.requests > 0 then
        requests.answer(chat)
      end
      return
    end
    prompt.set(chat, '')
    local name, rest = draft:match('^/(%l+)([^\n]*)$')
    local subcommand = SUBCOMMANDS[name]
    if subcommand and (rest == '' or subcommand.arguments and vim.startswith(rest, ' ')) then
      local words = vim.split(rest, '%s+', { trimempty = true })
      async.run(function()
        subcommand.run({ text = rest ~= '' and vim.trim(rest) or nil, words = words })
      end, function(failure)
        if failure then
          prompt.prepend(chat, draft)
          async.notify(failure, 'ERROR')
        end
      end)
    else
      send_with_cursor(chat, draft)
    end
  end,
}

SUBCOMMANDS.threads = {
  arguments = true,
  run = function(call)
    threads.pick(call.text)
  end,
}

SUBCOMMANDS.model = {
  arguments = true,
  run = function(call)
    settings.choose_model(shown(), call.words[1], call.words[2])
  end,
}

SUBCOMMANDS.worktree = {
  arguments = true,
  run = function(call)
    local words = vim.list_slice(call.words, 2)
    worktrees.run(call.words[1], { words = words, paths = paths_of(words) })
  end,
  complete = function(lead, earlier)
    return #earlier == 0 and starting_with(lead, worktrees.VERBS) or complete_file(lead)
  end,
}

SUBCOMMANDS.compact = on(existing, function(chat)
  chat:request('thread/compact/start')
end)

SUBCOMMANDS.review = {
  arguments = true,
  run = function(call)
    local target =
      { type = call.text and 'custom' or 'uncommittedChanges', instructions = call.text }
    shown():request('review/start', { target = target })
  end,
}

SUBCOMMANDS.trust = on(shown, function(chat)
  local level = trust.settle(chat.folder, true)
  if level == 'trusted' then
    settings.permit(chat, 'workspaceWrite', 'on-request')
  elseif level then
    settings.permit(chat, 'readOnly', 'untrusted')
  end
end)

SUBCOMMANDS.restart = on(shown, function(chat)
  server.stop()
  chat.load()
end)

SUBCOMMANDS.log = {
  run = function()
    local buffer = scratch.create('log')
    scratch.write(
      buffer,
      #server.log() > 0 and server.log() or { 'The server has logged nothing.' }
    )
    vim.bo[buffer].bufhidden = 'wipe'
    vim.api.nvim_open_win(buffer, true, { split = 'below', win = -1, height = 12 })
  end,
}

---@param invocation table What `nvim_create_user_command` passes.
function M.execute(invocation)
  local name = invocation.fargs[1] or 'ask'
  local rest = vim.trim(invocation.args:match('^%S*(.*)'))
  local subcommand = SUBCOMMANDS[name]
  async.run(function()
    if not subcommand then
      error(('There is no subcommand "%s". To send a message, use :Treadle ask.'):format(name), 0)
    elseif rest ~= '' and not subcommand.arguments then
      error((':Treadle %s takes no arguments.'):format(name), 0)
    end
    subcommand.run({
      text = rest ~= '' and rest or nil,
      words = vim.list_slice(invocation.fargs, 2),
      range = invocation.range > 0 and { first = invocation.line1, last = invocation.line2 }
        or context.take_selection(),
    })
  end)
end

---@param lead string
---@param line string The command line, up to the cursor.
---@return string[]
function M.complete(lead, line)
  local name, rest = line:match('Tr%a*%s+(%S+)%s(.*)')
  if not name then
    return starting_with(lead, vim.tbl_keys(SUBCOMMANDS))
  end
  local complete = SUBCOMMANDS[name] and SUBCOMMANDS[name].complete
  local earlier = vim.split(rest:sub(1, #rest - #lead), '%s+', { trimempty = true })
  return complete and complete(lead, earlier) or {}
end

vim.api.nvim_create_autocmd('VimLeavePre', {
  group = vim.api.nvim_create_augroup('treadle.drafts', {}),
  callback = function()
    vim.iter(chats.all()):each(prompt.preserve)
  end,
})

return M
