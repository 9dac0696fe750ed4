-- The user's hooks. One runs outside the sandbox, so it is trusted only while all of it is shown.

local async = require('treadle.async')
local scratch = require('treadle.scratch')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

local STATES = { untrusted = 'not yet trusted', modified = 'changed since you trusted it' }

---@async
---@param cwd string
---@return table[]
function M.list(cwd)
  local entry = server.request('hooks/list', { cwds = { cwd } }).data[1]
  return entry and entry.hooks or {}
end

--- Whether a hook would run if the user trusted it.
---@param hook table
---@return boolean
function M.is_waiting(hook)
  return hook.enabled and STATES[hook.trustStatus] ~= nil
end

local function action_of(hook)
  return hook.command or ('the tool %s of the MCP server %s'):format(hook.tool, hook.server)
end

local function title_of(hook)
  local state = not hook.enabled and 'off' or STATES[hook.trustStatus] or hook.trustStatus
  local matcher = hook.matcher and ' on ' .. text.code(hook.matcher, 40) or ''
  return ('%s%s, %s'):format(hook.eventName, matcher, state)
end

--- Shows a hook, and records what the user decides about it.
---@async
---@param hook table
function M.ask(hook)
  local lines = { title_of(hook), 'In ' .. text.code(vim.fn.fnamemodify(hook.sourcePath, ':~')) }
  local buffer =
    scratch.show('hook', vim.list_extend(lines, text.fenced(text.lines(action_of(hook)))))
  local state = async.select('Let this hook run, outside the sandbox?', {
    { label = 'Leave it as it is', value = false },
    { label = 'No: turn it off', value = { enabled = false } },
    { label = 'Yes, as it is now', value = { enabled = true, trusted_hash = hook.currentHash } },
  })
  scratch.delete(buffer)
  if state then
    local edit =
      { keyPath = 'hooks.state', mergeStrategy = 'upsert', value = { [hook.key] = state } }
    server.request('config/batchWrite', { edits = { edit } })
    async.notify(state.enabled and 'The hook runs from the next turn.' or 'The hook is turned off.')
  end
end

--- `:Treadle hooks`.
---@async
---@param chat treadle.Chat
function M.manage(chat)
  local choices = vim.tbl_map(function(hook)
    return {
      label = ('%s: %s'):format(title_of(hook), text.code(action_of(hook), 60)),
      value = hook,
    }
  end, M.list(chat.folder))
  if #choices == 0 then
    return async.notify('There are no hooks here.')
  end
  local hook = async.select('Hooks', choices)
  if hook and hook.isManaged then
    async.notify("That hook is the system's, and cannot be changed here.")
  elseif hook then
    M.ask(hook)
  end
end

return M
