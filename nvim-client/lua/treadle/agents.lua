-- `:Treadle agents`: a thread's sub-agents. Each is a thread, which opens as a chat of its own.

local async = require('treadle.async')
local chats = require('treadle.chats')
local server = require('treadle.server')
local text = require('treadle.text')
local threads = require('treadle.threads')

local M = {}

local STATES = { active = 'working', idle = 'idle', notLoaded = 'closed', systemError = 'failed' }

local function describe(thread)
  local waits = #(thread.status.activeFlags or {}) > 0
  return text.label(
    ('%s%s · %s · %s'):format(
      thread.agentNickname or 'Sub-agent',
      thread.agentRole and (' (%s)'):format(thread.agentRole) or '',
      waits and 'waiting' or STATES[thread.status.type],
      thread.preview
    ),
    100
  )
end

--- Opens one of the chat's sub-agents, or from a sub-agent's chat, its parent or a sibling.
---@async
---@param chat treadle.Chat
function M.pick(chat)
  local parent = chat.agent and chat.agent.parent or chat.thread_id
  local choices = { chat.agent and { label = 'Back to the main thread', value = parent } }
  for _, thread in ipairs(parent and server.list('thread/list', { parentThreadId = parent }) or {}) do
    choices[#choices + 1] = { label = describe(thread), value = thread.id }
  end
  if #choices == 0 then
    return async.notify('This thread has no sub-agents.')
  end
  local id = async.select('Sub-agents', choices)
  if id then
    threads.open(chats.of_thread(id) or chats.add(chat.folder, id))
  end
end

return M
