-- One conversation: its thread on the server, its transcript and what it waits for.
--
-- A chat outlives the server. Whatever needs the thread calls `load`, which starts it or, after a
-- crash or a handover to another server, resumes it. Only what the user does may call it, or two
-- editors would pass a thread to and fro.

local Transcript = require('treadle.transcript')
local async = require('treadle.async')
local render = require('treadle.render')
local server = require('treadle.server')
local trust = require('treadle.trust')

---@class treadle.Settings
---@field model? string
---@field effort? string
---@field approvalPolicy? string|table
---@field sandboxPolicy? table
---@field collaborationMode? table

---@class treadle.Message
---@field id string
---@field draft string
---@field turn? string The turn that took it.

---@class treadle.Chat
---@field number integer Names its buffers.
---@field cwd string
---@field thread_id? string
---@field name? string
---@field loaded boolean Whether the running server has the thread.
---@field elsewhere boolean Whether another server has opened it since the transcript was read.
---@field load async fun()
---@field settings treadle.Settings
---@field usage? table
---@field goal? table
---@field turn? string The turn that is running.
---@field turns string[] Oldest first.
---@field live table<string, { item: table, turn: string }> Items that have yet to complete.
---@field requests treadle.Request[] What the user has to answer, oldest first.
---@field outbox treadle.Message[] Those that have yet to come back as items.
---@field stopping boolean
---@field transcript treadle.Transcript
---@field prompt? integer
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
    thread_id = thread_id,
    loaded = false,
    elsewhere = false,
    stopping = false,
    settings = {},
    turns = {},
    live = {},
    requests = {},
    outbox = {},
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

---@return 'waiting'|'working'|'idle'
function Chat:state()
  return #self.requests > 0 and 'waiting' or (self.turn or #self.outbox > 0) and 'working' or 'idle'
end

---@param message string
---@param highlight? string
function Chat:notice(message, highlight)
  self.transcript:put(nil, render.notice(message, highlight), self.turn)
end

--- Shows an item, or shows it anew.
---@param item table
---@param turn string
---@param live boolean
function Chat:show(item, turn, live)
  local key = turn .. '/' .. item.id
  local speaker = item.type == 'userMessage' and 'You' or 'Agent'
  if speaker ~= self.speaker and not self.live[key] then
    self.speaker = speaker
    self.transcript:put(nil, { lines = { '## ' .. speaker } }, turn)
  end
  self.last_shown = { item = item, turn = turn }
  self.live[key] = live and { item = item, turn = turn } or nil
  self.transcript:put(key, function()
    return render.item(item, live, self.cwd)
  end, turn)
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
  if turn.status == 'interrupted' then
    self.transcript:put(nil, render.notice('Stopped.'), turn.id)
  elseif turn.error then
    self.transcript:put(nil, render.notice(render.failure(turn.error), 'TreadleError'), turn.id)
  end
end

--- Takes a message out of the outbox.
---@param id? string
---@return string? draft
function Chat:withdraw(id)
  for position, message in ipairs(self.outbox) do
    if message.id == id then
      self.transcript:remove(message.id)
      self:status_changed()
      return table.remove(self.outbox, position).draft
    end
  end
end

--- Takes on a thread that the server has started, resumed or forked.
---@param opened table
function Chat:adopt(opened)
  local thread = opened.thread
  self.thread_id, self.name, self.cwd, self.loaded = thread.id, thread.name, opened.cwd, true
  self.elsewhere, self.goal = false, nil
  self.settings = {
    model = opened.model,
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
    self.turns[#self.turns + 1] = turn.id
    for _, item in ipairs(turn.items) do
      self:show(item, turn.id, false)
    end
    self:show_outcome(turn)
  end
  self:status_changed()
end

---@package
---@async
function Chat:open_thread()
  trust.settle(self.cwd)
  if self.thread_id then
    return self:adopt(server.request('thread/resume', { threadId = self.thread_id }))
  end
  -- After a crash, a chat with no turn yet keeps the settings that the user chose.
  local chosen = self.settings
  self:adopt(server.request('thread/start', { cwd = self.cwd }))
  if next(chosen) then
    server.request(
      'thread/settings/update',
      vim.tbl_extend('error', chosen, { threadId = self.thread_id })
    )
  end
end

--- Notes that the server no longer has the thread.
function Chat:unload()
  self.loaded, self.turn, self.stopping = false, nil, false
  if #self.turns == 0 and self.settings.model then
    -- A thread is stored only from its first turn on.
    self.thread_id = nil
  end
  for _, open in pairs(self.live) do
    open.item.status = 'failed'
    self:show(open.item, open.turn, false)
  end
  self:status_changed()
end

return Chat
