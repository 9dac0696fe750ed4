-- JSON-RPC with a child process, one message a line. It knows no feature.
--
-- Every request gets exactly one callback, also when the process dies. Messages are handled in
-- order, each in an event of its own, so that a failing handler loses no other message.

local text = require('treadle.text')

local KEPT_LOG_LINES = 500

---@alias treadle.Reply fun(result?: table, failure?: string)

---@class treadle.Listener
---@field notification fun(method: string, params: table)
---@field request fun(method: string, params: table, id: integer|string, reply: treadle.Reply)
---@field exit fun(reason: string)

---@class treadle.Connection
---@field log string[] The end of the process's standard error.
---@field private job integer
---@field private listener treadle.Listener
---@field private pending table<integer, treadle.Reply>
---@field private last_id integer
---@field private ended? string
local Connection = {}
Connection.__index = Connection

--- A job callback that hands whole lines to `on_line`.
---@param on_line fun(line: string)
local function by_line(on_line)
  local parts = {}
  return function(_, chunks)
    local at_end = #chunks == 1 and chunks[1] == ''
    for index, chunk in ipairs(chunks) do
      parts[#parts + 1] = chunk
      if index < #chunks or at_end then
        local line = table.concat(parts)
        parts = {}
        if line ~= '' then
          on_line(line)
        end
      end
    end
  end
end

--- Starts the process. Neovim ends its jobs when it exits, and if it is killed, their input ends.
---@param command string[]
---@param listener treadle.Listener
---@return treadle.Connection
function Connection.start(command, listener)
  local self =
    setmetatable({ listener = listener, pending = {}, last_id = 0, log = {} }, Connection)
  self.job = vim.fn.jobstart(command, {
    on_stdout = by_line(vim.schedule_wrap(function(line)
      self:receive(line)
    end)),
    on_stderr = by_line(function(line)
      self:record(line)
    end),
    on_exit = vim.schedule_wrap(function(_, status)
      local last_words = #self.log > 0 and ': ' .. text.label(self.log[#self.log]) or ''
      self:finish(('The server stopped with status %d%s'):format(status, last_words))
    end),
  })
  if self.job <= 0 then
    error(('Could not run %s.'):format(command[1]), 0)
  end
  return self
end

---@param method string
---@param params table
---@param callback treadle.Reply
function Connection:request(method, params, callback)
  if self.ended then
    return callback(nil, self.ended)
  end
  self.last_id = self.last_id + 1
  params = next(params) and params or vim.empty_dict()
  if self:send({ id = self.last_id, method = method, params = params }) then
    self.pending[self.last_id] = callback
  else
    callback(nil, 'The text is not valid UTF-8. In a buffer, 8g8 finds the bad byte.')
  end
end

---@param method string
function Connection:notify(method)
  self:send({ method = method })
end

---@param reason string
function Connection:stop(reason)
  vim.fn.jobstop(self.job)
  self:finish(reason)
end

--- Sends nothing that the server could not parse, since it could not say which request that was.
---@private
---@param message table
---@return boolean encodable
function Connection:send(message)
  local line = vim.json.encode(message) .. '\n'
  if not text.is_utf8(line) then
    return false
  end
  -- This fails only when the process is gone, which its exit is about to report.
  pcall(vim.api.nvim_chan_send, self.job, line)
  return true
end

---@package
---@param line string
function Connection:receive(line)
  if self.ended then
    return
  end
  local ok, message = pcall(vim.json.decode, line, { luanil = { object = true } })
  if not ok or type(message) ~= 'table' then
    self:record(line)
  elseif message.method and message.id then
    self.listener.request(
      message.method,
      message.params or {},
      message.id,
      function(result, failure)
        if not (result and self:send({ id = message.id, result = result })) then
          local refusal = { code = -32603, message = failure or 'The reply is not valid UTF-8.' }
          self:send({ id = message.id, error = refusal })
        end
      end
    )
  elseif message.method then
    self.listener.notification(message.method, message.params or {})
  elseif self.pending[message.id] then
    local callback = self.pending[message.id]
    self.pending[message.id] = nil
    callback(message.result, message.error and message.error.message)
  else
    self:record(line)
  end
end

---@package
---@param line string
function Connection:record(line)
  self.log[#self.log + 1] = line
  if #self.log > KEPT_LOG_LINES then
    table.remove(self.log, 1)
  end
end

---@package
---@param reason string
function Connection:finish(reason)
  if self.ended then
    return
  end
  self.ended = reason
  self.listener.exit(reason)
  for _, callback in pairs(self.pending) do
    callback(nil, reason)
  end
  self.pending = {}
end

return Connection
