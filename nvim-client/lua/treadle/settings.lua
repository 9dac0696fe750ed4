-- A thread's model, effort, permissions and mode: shown in words, and changed through pickers.

local async = require('treadle.async')
local providers = require('treadle.providers')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

local SANDBOXES = {
  readOnly = 'read-only',
  workspaceWrite = 'may edit',
  dangerFullAccess = 'FULL ACCESS',
  externalSandbox = 'external sandbox',
}

local PERMISSIONS = {
  { name = 'read-only', sandbox = 'readOnly', summary = 'you review each edit before it is made' },
  {
    name = 'workspace',
    sandbox = 'workspaceWrite',
    summary = 'edits in this project need no approval',
  },
  {
    name = 'full-access',
    sandbox = 'dangerFullAccess',
    summary = 'no sandbox: any file, and the network',
  },
}

M.PERMISSION_NAMES = vim.tbl_map(function(preset)
  return preset.name
end, PERMISSIONS)

---@param cost { costUsd: number, partial: boolean }
local function price(cost)
  local amount = (cost.costUsd < 0.01 and '$%.4f' or '$%.2f'):format(cost.costUsd)
  return (cost.partial and 'at least ' or '') .. amount
end

--- The settings, the use of the context window and the cost, in a few words each.
---@param chat treadle.Chat
---@return string[]
function M.describe(chat)
  local settings, usage = chat.settings, chat.usage
  if chat.elsewhere and not chat.loaded then
    -- Its settings may have been changed there.
    return { 'Open elsewhere' }
  elseif not settings.model then
    return { 'Treadle' }
  end
  local sandbox = settings.sandboxPolicy or {}
  local parts = {
    text.label(settings.model .. ' ' .. (settings.effort or ''), 40),
    chat:is_planning() and 'planning' or SANDBOXES[sandbox.type],
  }
  if usage and usage.modelContextWindow then
    local share = usage.last.totalTokens / usage.modelContextWindow
    parts[#parts + 1] = ('context %d%%'):format(math.ceil(100 * share))
  end
  parts[#parts + 1] = chat.cost and price(chat.cost)
  return parts
end

---@param label string
---@param current boolean
local function marked(label, current)
  return text.label(label) .. (current and ' (current)' or '')
end

---@async
---@param chat treadle.Chat
---@param model table
---@return string?
local function pick_effort(chat, model)
  local choices = vim.tbl_map(function(option)
    local effort = option.reasoningEffort
    local label = marked(effort .. ': ' .. option.description, effort == chat.settings.effort)
    return { label = label, value = effort }
  end, model.supportedReasoningEfforts)
  -- The effort in force may be one that this model does not take.
  return #choices > 1 and async.select('Reasoning effort', choices)
    or #choices > 0 and model.defaultReasoningEffort
    or nil
end

---@async
---@param chat treadle.Chat
---@param name? string
---@param effort? string
function M.choose_model(chat, name, effort)
  chat.load()
  if not name then
    local choices = vim.tbl_map(function(model)
      return { label = marked(model.displayName, model.model == chat.settings.model), value = model }
    end, server.list('model/list', { modelProvider = chat.settings.modelProvider }))
    if #choices == 0 then
      error('The provider lists no models. Name one: :Treadle model NAME', 0)
    end
    choices[#choices + 1] = server.has('providers')
        and { label = 'Another provider…', value = true }
      or nil
    local model = async.select('Model', choices)
    if model == true then
      return providers.choose(chat)
    elseif not model then
      return
    end
    name, effort = model.model, pick_effort(chat, model)
  end
  chat:request('thread/settings/update', { model = name, effort = effort })
end

---@async
---@param chat treadle.Chat
---@param name? string
function M.choose_permissions(chat, name)
  chat.load()
  local choices = {}
  local sandbox
  for position, preset in ipairs(PERMISSIONS) do
    local current = preset.sandbox == chat.settings.sandboxPolicy.type
    choices[position] =
      { label = marked(preset.name .. ': ' .. preset.summary, current), value = preset.sandbox }
    sandbox = preset.name == name and preset.sandbox or sandbox
  end
  if name and not sandbox then
    error('The permissions are read-only, workspace and full-access.', 0)
  end
  sandbox = sandbox or async.select('Permissions', choices)
  if sandbox then
    M.permit(chat, sandbox, 'on-request')
  end
end

---@async
---@param chat treadle.Chat
---@param sandbox string
---@param approval_policy string
function M.permit(chat, sandbox, approval_policy)
  local policy = { type = sandbox }
  if sandbox == 'workspaceWrite' then
    local configured = server.request('config/read', { cwd = chat.cwd }).config
    local limits = configured.sandbox_workspace_write or {}
    policy.writableRoots, policy.networkAccess = limits.writable_roots, limits.network_access
    policy.excludeTmpdirEnvVar = limits.exclude_tmpdir_env_var
    policy.excludeSlashTmp = limits.exclude_slash_tmp
  end
  local update = { sandboxPolicy = policy, approvalPolicy = approval_policy }
  chat:request('thread/settings/update', update)
end

---@async
---@param chat treadle.Chat
function M.toggle_plan(chat)
  chat.load()
  local settings = { model = chat.settings.model, reasoning_effort = chat.settings.effort }
  local mode = { mode = chat:is_planning() and 'default' or 'plan', settings = settings }
  chat:request('thread/settings/update', { collaborationMode = mode })
end

return M
