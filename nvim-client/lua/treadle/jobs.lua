-- Commands that go on in the background, and the ports that they listen on.

local async = require('treadle.async')
local render = require('treadle.render')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

---@async
---@param chat treadle.Chat
---@return table[]
local function running(chat)
  return server.list('thread/backgroundTerminals/list', { threadId = chat.thread_id })
end

local function name_of(job)
  return text.code(render.script(job.command), 60)
end

--- Names, at the end of the chat, the commands that have been left running.
---@param chat treadle.Chat
function M.mention(chat)
  async.run(function()
    local names = vim.tbl_map(name_of, running(chat))
    chat.transcript:remove('jobs')
    if #names > 0 then
      local message = ('Left running: %s · :Treadle jobs'):format(table.concat(names, ', '))
      chat.transcript:put('jobs', render.notice(message))
    end
  end, function() end) -- If the server or the thread has gone, so have the commands.
end

--- Shows the ports that are open to the user's browser.
---@param chat treadle.Chat
---@param ports table[]
function M.show_ports(chat, ports)
  local addresses = vim.tbl_map(function(port)
    return port.url
  end, ports)
  chat.transcript:remove('ports')
  if #addresses > 0 then
    local message = 'Open to your browser: ' .. table.concat(addresses, ' ')
    chat.transcript:put('ports', render.notice(message))
  end
end

---@async
---@param chat treadle.Chat
---@param port integer
local function browse(chat, port)
  local address = chat:request('treadle/ports/open', { port = port }).url
  local _, failure = vim.ui.open(address)
  if failure then
    async.notify('No browser could be started. Go to ' .. address)
  end
end

--- `:Treadle jobs`: a picker of commands to stop and ports to open.
---@async
---@param chat treadle.Chat
function M.manage(chat)
  chat.load()
  local jobs, choices = running(chat), {}
  for _, port in ipairs(server.has('grants') and chat:request('treadle/ports/list').data or {}) do
    local label = ('Open %s in the browser'):format(port.url or ('port ' .. port.port))
    choices[#choices + 1] = { label = label, value = port }
  end
  for _, job in ipairs(jobs) do
    choices[#choices + 1] = { label = 'Stop ' .. name_of(job), value = job }
  end
  choices[#choices + 1] = #jobs > 1 and { label = 'Stop them all', value = {} } or nil
  local chosen = #choices > 0 and async.select('Background jobs', choices)
  if #choices == 0 then
    async.notify('Nothing is running in the background.')
  elseif not chosen then
    return
  elseif chosen.port then
    return browse(chat, chosen.port)
  elseif chosen.processId then
    local job = { processId = chosen.processId }
    local stopped = chat:request('thread/backgroundTerminals/terminate', job).terminated
    async.notify(stopped and 'Stopped.' or 'It had already ended.')
  else
    chat:request('thread/backgroundTerminals/clean')
    async.notify('Stopped.')
  end
  M.mention(chat)
end

return M
