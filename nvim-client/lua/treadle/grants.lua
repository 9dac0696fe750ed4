-- `:Treadle rules`: what the user has allowed, for this thread or for good, and taking it back.

local async = require('treadle.async')
local panel = require('treadle.panel')
local render = require('treadle.render')
local text = require('treadle.text')

local M = {}

local DECISIONS = { allow = 'Allow', prompt = 'Ask about', forbidden = 'Forbid' }
local KINDS = {
  command = 'running',
  input = 'typing into',
  file = 'editing',
  tool = 'the tool',
  folder = 'writing in',
  host = 'connecting to',
  hostPort = "reaching your machine's port",
  port = 'opening port',
}
local REACHES = { git = ", with git's own writes", outside = ', OUTSIDE the sandbox' }
local SCOPES = { thread = 'this thread', project = 'this project', everywhere = 'everywhere' }

---@param chat treadle.Chat
---@param grant table
local function describe(chat, grant)
  local subject = grant.kind == 'command' and render.script(grant.subject)
    or chat:name_of(grant.subject)
  return ('%s %s %s%s · %s'):format(
    DECISIONS[grant.decision],
    KINDS[grant.kind] or grant.kind,
    text.code(subject, 80),
    REACHES[grant.reach] or '',
    SCOPES[grant.scope]
  )
end

---@async
---@param chat treadle.Chat
function M.manage(chat)
  local choices = vim.tbl_map(function(grant)
    return { label = describe(chat, grant), value = grant }
  end, chat:request('treadle/grants/list').data)
  if #choices == 0 then
    return async.notify('Nothing has been allowed or forbidden here.')
  end
  local grant = async.select('Rules and grants', choices)
  if not grant then
    return
  end
  local actions = {}
  actions[#actions + 1] = grant.removable and { label = 'Remove it', value = 'remove' } or nil
  actions[#actions + 1] = grant.file and { label = 'Open its file', value = 'open' }
  local action = async.select(describe(chat, grant), actions)
  if action == 'open' then
    async.leave_insert_mode()
    panel.edit(grant.file)
  elseif action then
    local removed = chat:request('treadle/grants/remove', { id = grant.id }).removed
    async.notify(removed and 'Removed.' or 'It was already gone.')
  end
end

return M
