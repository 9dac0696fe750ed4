-- One conversation: its thread on the server, its transcript and what it waits for.
--
-- A chat outlives the server. Whatever needs the thread calls `load`, which starts it or, after a
-- crash or a handover to another server, resumes it. Only what the user does may call it, or two
-- editors would pass a thread to and fro.

local Transcript = require('treadle.transcript')
local async = require('treadle.async')
local buffers = require('treadle.buffers')
local drafts = require('treadle.drafts')
local render = require('treadle.render')
local scratch = require('treadle.scratch')
local server = require('treadle.server')
local text = require('treadle.text')
local trust = require('treadle.trust')

local SILENCE_MS = 15000

---@class treadle.Settings
---@field model? string
---@field modelProvider? string
---@field effort? string
---@field approvalPolicy? string|table
---@field sandboxPolicy? table
---@field collaborationMode? table

---@class treadle.Message
---@field id string
---@field draft string
---@field turn? string The turn that took it.
---@field held? boolean Whether a hook has yet to admit it. Until then the server has not stored it.

---@class treadle.Chat
---@field number integer Names its buffers.
---@field cwd string Where the thread works.
---@field folder string The user's folder that it is about. For a worktree, that is in the checkout.
---@field worktree? { path: string, checkout: string }
---@field wants_worktree? boolean Whether its thread, once started, is to have one.
---@field agent? { name: string, parent: string } Set if the thread is a sub-agent's.
---@field thread_id? string
---@field name? string
---@field loaded boolean Whether the running server has the thread.
---@field elsewhere boolean Whether another server has opened it since the transcript was read.
---@field load async fun()
---@field settings treadle.Settings
---@field usage? table
---@field goal? table
---@field cost? { costUsd: number, partial: boolean }
---@field turn? string The turn that is running.
---@field turns string[] Oldest first.
---@field openings table<string, string> Each turn's first message.
---@field live table<string, { item: table, turn: string }> Items that have yet to complete.
---@field requests treadle.Request[] What the user has to answer, oldest first.
---@field outbox treadle.Message[] Those that have yet to come back as items.
---@field unconfirmed table<string, string> By id, those that went back to the prompt as a server ended.
---@field private stored table<string, boolean> The ids of the messages that the thread has.
---@field stopping boolean
---@field transcript treadle.Transcript
---@field prompt? integer
---@field typed? string[] The prompt's lines, which outlast its buffer.
---@field private agent_names table<string, string> By thread.
---@field is_silent? boolean Whether the turn has long waited for the model alone.
---@field private silence? uv.uv_timer_t
---@field private speaker? string
---@field private last_shown? { item: table, turn: string }
local Chat = {}
Chat.__index = Chat

---@param number integer
---@param cwd string
---@param thread_id? string A stored thread, to resume.
---@return treadle.Chat
function Chat.new(number, cwd, thread_id)
  local self = setmetatable({
    number = number,
    cwd = cwd,
    folder = cwd,
    thread_id = thread_id,
    loaded = false,
    elsewhere = false,
    stopping = false,
    settings = {},
    turns = {},
    openings = {},
    agent_names = {},
    live = {},
    requests = {},
    outbox = {},
    unconfirmed = {},
    stored = {},
    transcript = Transcript.new('chat/' .. number, '# Treadle'),
  }, Chat)
  self.load = async.shared(function()
    if not self.loaded then
      self:open_thread()
    end
  end)
  return self
end

--- A request about this chat's thread.
---@async
---@param method string
---@param params? table
---@return table
function Chat:request(method, params)
  self.load()
  return server.request(
    method,
    vim.tbl_extend('error', { threadId = self.thread_id }, params or {})
  )
end

--- Whether the server has stored the thread, as it does from the first turn on.
---@return boolean
function Chat:is_stored()
  return self.thread_id ~= nil and (#self.turns > 0 or not self.settings.model)
end

---@return boolean
function Chat:is_planning()
  return vim.tbl_get(self.settings, 'collaborationMode', 'mode') == 'plan'
end

--- A file's name as the agent knows it, whether it is the worktree's copy or the user's.
---@param path string
---@return string
function Chat:name_of(path)
  local name = text.relative(path, self.cwd)
  return name ~= path and name or text.relative(path, self.folder)
end

--- The turn under the cursor, if that is in the transcript.
---@return string?
function Chat:turn_at_cursor()
  local in_transcript = vim.api.nvim_get_current_buf() == self.transcript.buffer
  return in_transcript and self.transcript:turn_at(vim.fn.line('.')) or nil
end

--- Fires a `User` autocommand.
---@param event string
---@param data? table
function Chat:announce(event, data)
  vim.api.nvim_exec_autocmds('User', {
    pattern = 'Treadle' .. event,
    data = vim.tbl_extend('error', { thread = self.thread_id, cwd = self.cwd }, data or {}),
    modeline = false,
  })
end

function Chat:status_changed()
  vim.schedule(function()
    self:announce('Status')
    vim.cmd.redrawstatus({ bang = true })
  end)
end

--- For each of the server's messages about this chat.
function Chat:hear()
  if self.is_silent then
    self.is_silent = false
    self:status_changed()
  end
  self.silence = self.silence or assert(vim.uv.new_timer())
  self.silence:start(SILENCE_MS, 0, function()
    local tool_runs = vim.iter(vim.tbl_values(self.live)):any(function(entry)
      return entry.turn == self.turn and entry.item.status ~= nil
    end)
    if self:state() == 'working' and not tool_runs then
      self.is_silent = true
      self:status_changed()
    end
  end)
end

---@return 'waiting'|'working'|'idle'
function Chat:state()
  return #self.requests > 0 and 'waiting' or (self.turn or #self.outbox > 0) and 'working' or 'idle'
end

---@param message string
---@param highlight? string
function Chat:notice(message, highlight)
  self.transcript:put(nil, render.notice(message, highlight), self.turn)
end

--- Adds a heading if what comes next is another speaker's.
---@param speaker 'You'|'Agent'
---@param turn string
function Chat:turn_to(speaker, turn)
  if speaker ~= self.speaker then
    self.speaker = speaker
    self.transcript:put(nil, { lines = { '## ' .. speaker } }, turn)
  end
end

--- Shows an item, or shows it anew.
---@param item table
---@param turn string
---@param live boolean
function Chat:show(item, turn, live)
  local key = turn .. '/' .. item.id
  if not self.live[key] then
    self:turn_to(item.type == 'userMessage' and 'You' or 'Agent', turn)
  end
  self.last_shown = { item = item, turn = turn }
  self.live[key] = live and { item = item, turn = turn } or nil
  self.transcript:put(key, function()
    return render.item(item, live, self.cwd, self.agent_names)
  end, turn)
  if item.type == 'userMessage' then
    self.openings[turn] = self.openings[turn] or vim.tbl_get(item.content, 1, 'text')
    self.stored[item.clientId or item.id] = true
  elseif item.type == 'collabAgentToolCall' then
    self:name_agents(item.receiverThreadIds, key)
  end
end

--- Items give only the ids of sub-agents. This looks up their names, and draws the item again.
---@private
---@param ids string[]
---@param key string
function Chat:name_agents(ids, key)
  async.run(function()
    for _, id in ipairs(ids) do
      self.agent_names[id] = self.agent_names[id]
        or server.request('thread/read', { threadId = id }).thread.agentNickname
    end
  end, function()
    self.transcript:refresh(key)
  end)
end

--- Shows what happened in a turn that no item tells.
---@param aside table
---@param turn string
function Chat:show_aside(aside, turn)
  for _, id in ipairs(aside.itemIds or {}) do
    self.transcript:remove(turn .. '/' .. id)
  end
  self:turn_to('Agent', turn)
  self.transcript:put(nil, render.aside(aside), turn)
end

--- Shows a turn as the server has stored it. A sub-agent's may still be running.
---@private
---@param turn table
function Chat:show_turn(turn)
  local is_running = turn.status == 'inProgress'
  local asides = vim.iter(vim.tbl_get(turn, 'treadle', 'asides') or {})
  self.turns[#self.turns + 1] = turn.id
  for shown = 0, #turn.items do
    while asides:peek() and asides:peek().itemsBefore <= shown do
      self:show_aside(asides:next().aside, turn.id)
    end
    local item = turn.items[shown + 1]
    if item then
      self:show(item, turn.id, is_running and item.status == 'inProgress')
    end
  end
  if is_running then
    self.turn = turn.id
  else
    self:show_outcome(turn)
  end
end

--- Says how a turn ended, unless it simply completed.
---@param turn table
function Chat:show_outcome(turn)
  local last = self.last_shown
  -- A compaction has no status of its own, and completes even when it is cut short.
  if
    turn.status ~= 'completed'
    and last
    and last.turn == turn.id
    and last.item.type == 'contextCompaction'
  then
    last.item.status = 'failed'
    self:show(last.item, turn.id, false)
  end
  if self.speaker == 'You' then
    self.speaker = nil -- The next message is no part of one that went unanswered.
  end
  if turn.status == 'interrupted' then
    self.transcript:put(nil, render.notice('Stopped.'), turn.id)
  elseif turn.error then
    self.transcript:put(nil, render.notice(render.failure(turn.error), 'TreadleError'), turn.id)
  end
end

--- Stores the prompt, and above it the messages that the server has yet to store.
---@param is_quitting? boolean
function Chat:save_draft(is_quitting)
  local unsent, unconfirmed = {}, vim.deepcopy(self.unconfirmed)
  for _, message in ipairs(self.outbox) do
    if drafts.is_unstored(message) then
      unsent[#unsent + 1], unconfirmed[message.id] = message.draft, message.draft
    end
  end
  unsent[#unsent + 1] = table.concat(self.typed or {}, '\n')
  drafts.save(self, vim.trim(table.concat(unsent, '\n\n')), unconfirmed, is_quitting)
end

--- Takes out of the prompt the messages that a server stored as it ended, unless they were edited.
function Chat:confirm_messages()
  if not (self.loaded and self.typed) then
    return
  end
  local unconfirmed = self.unconfirmed
  self.unconfirmed = {}
  for id, message in pairs(unconfirmed) do
    local draft = '\n\n' .. table.concat(self.typed, '\n') .. '\n\n'
    local first, last = draft:find('\n\n' .. message .. '\n\n', 1, true)
    if first and last and self.stored[id] then
      self.typed = vim.split(vim.trim(draft:sub(1, first) .. draft:sub(last)), '\n')
      if scratch.exists(self.prompt) then
        scratch.write(self.prompt, self.typed)
      end
      self:save_draft()
    end
  end
end

--- Takes a message out of the outbox.
---@param id? string
---@return string? draft
function Chat:withdraw(id)
  for position, message in ipairs(self.outbox) do
    if message.id == id then
      table.remove(self.outbox, position)
      self.transcript:remove(message.id)
      self:save_draft()
      self:status_changed()
      return message.draft
    end
  end
end

--- Takes on a thread that the server has started, resumed or forked.
---@param opened table
function Chat:adopt(opened)
  local thread = opened.thread
  self.thread_id, self.name, self.cwd, self.loaded = thread.id, thread.name, opened.cwd, true
  self.elsewhere, self.goal = false, nil
  local tree = vim.tbl_get(opened, 'treadle', 'worktree')
  self.worktree = tree
  self.folder = tree and tree.checkout .. opened.cwd:sub(#tree.path + 1) or opened.cwd
  self.agent = thread.parentThreadId
    and { name = thread.agentNickname or '', parent = thread.parentThreadId }
  self.settings = {
    model = opened.model,
    modelProvider = opened.modelProvider,
    effort = opened.reasoningEffort,
    approvalPolicy = opened.approvalPolicy,
    sandboxPolicy = opened.sandbox,
    collaborationMode = opened.collaborationMode,
  }
  self.transcript:remove('server')
  if #thread.turns > 0 then
    self.turns, self.live, self.speaker = {}, {}, nil
    self.transcript:clear()
  end
  for _, turn in ipairs(thread.turns) do
    self:show_turn(turn)
  end
  self:confirm_messages()
  self:status_changed()
end

---@package
---@async
function Chat:open_thread()
  trust.settle(self.folder)
  if self.thread_id then
    self:adopt(server.request('thread/resume', { threadId = self.thread_id }))
    -- It may have changed files while another server had it.
    return buffers.reload()
  end
  -- After a crash, a chat with no turn yet keeps the settings that the user chose.
  local chosen = self.settings
  local start = { cwd = self.folder, model = chosen.model, modelProvider = chosen.modelProvider }
  start.treadle = self.wants_worktree and { worktree = true }
  self:adopt(server.request('thread/start', start))
  if self.wants_worktree and not self.worktree then
    self:notice('This server has no worktrees. The thread works in your checkout.', 'TreadleError')
  end
  if next(chosen) then
    server.request(
      'thread/settings/update',
      vim.tbl_extend('force', chosen, { threadId = self.thread_id, cwd = self.cwd })
    )
  end
end

--- Notes that the server no longer has the thread.
function Chat:unload()
  self.loaded, self.turn, self.stopping = false, nil, false
  if not self:is_stored() then
    self.thread_id = nil
  end
  -- Its commands have ended with it.
  self.transcript:remove('jobs')
  self.transcript:remove('ports')
  for _, open in pairs(self.live) do
    open.item.status = 'failed'
    self:show(open.item, open.turn, false)
  end
  self:status_changed()
end

return Chat
