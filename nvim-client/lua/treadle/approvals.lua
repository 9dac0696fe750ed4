-- The dialogs that approve a command, its input, a host, a port or a change.
--
-- A picker's title is one short line, so the chat always shows the whole of what is approved. On a
-- small screen the dialog may cover that, so a long command also floats above it.
-- A choice keeps its number: approving once is 1, declining is 2, and what allows more comes last.

local async = require('treadle.async')
local render = require('treadle.render')
local scratch = require('treadle.scratch')
local text = require('treadle.text')

local M = {}

M.DECLINE = { label = 'Decline', value = 'decline' }
M.EXPLAIN = { label = 'Decline, and say what to do instead…', value = 'explain' }
local CANCEL = { label = 'Decline and stop the turn', value = 'cancel' }

--- Adds the user's reason to a reply that declines. Nil if they dismiss the question.
---@async
---@param reply table
---@return table?
function M.explained(reply)
  local reason = async.input('Tell the agent:')
  reply.treadle = reason and reason ~= '' and { reason = reason } or nil
  return reason and reply
end

---@param title string
---@param reason? string
function M.heading(title, reason)
  return vim.list_extend({ title }, reason and render.notice(reason).lines or {})
end

---@async
---@param prompt string
---@param once string The label for approving once.
---@param lasting? treadle.Choice[] The answers that hold for longer.
local function pick_decision(prompt, once, lasting)
  local choices = { { label = once, value = 'accept' }, M.DECLINE, M.EXPLAIN, CANCEL }
  local decision = async.select(prompt, vim.list_extend(choices, lasting or {}))
  if decision == 'explain' then
    return M.explained({ decision = 'decline' })
  end
  return decision and { decision = decision }
end

local function plain_decision(_, verdict)
  return { decision = verdict }
end

--- Input to a command that is running already. Its text is in the request's reason.
---@type treadle.Dialog
local input = {
  kind = 'command',
  outright = plain_decision,
  describe = function(params)
    local lines = { ('Type into %s?'):format(text.code(render.script(params.command or ''))) }
    return vim.list_extend(lines, text.fenced(text.lines(params.reason or '')))
  end,
  ask = function(params)
    local running = text.code(render.script(params.command or ''), 60)
    return pick_decision(('Type what the chat shows into %s?'):format(running), 'Type it', {
      { label = 'Type it, and anything more into this command', value = 'acceptForSession' },
    })
  end,
}

---@param title string
local function about_command(title, params)
  local script = text.fenced(text.lines(render.script(params.command or '')))
  return vim.list_extend(M.heading(title, params.reason), script)
end

--- A host that a running command is connecting to.
---@type treadle.Dialog
local connection = {
  kind = 'command',
  outright = plain_decision,
  describe = function(params)
    return about_command('Let this command connect?', params)
  end,
  ask = function(params)
    local host = params.networkApprovalContext.host
    local function rule(action)
      local amendment = { network_policy_amendment = { host = host, action = action } }
      return { applyNetworkPolicyAmendment = amendment }
    end
    return pick_decision(('Connect to %s?'):format(text.code(host)), 'Allow it for this command', {
      { label = 'Allow it in this thread', value = 'acceptForSession' },
      { label = 'Always allow it in this project', value = rule('allow') },
      { label = 'Never allow it in this project', value = rule('deny') },
    })
  end,
}

--- A port that a running command listens on.
---@type treadle.Dialog
local port = {
  kind = 'command',
  outright = plain_decision,
  describe = function(params)
    return about_command("Open this command's port?", params)
  end,
  ask = function(params)
    return pick_decision(text.label(params.reason or ''), 'Open it')
  end,
}

---@type treadle.Dialog
local command = {
  kind = 'command',
  outright = plain_decision,
  describe = function(params, chat)
    local elsewhere = params.cwd and params.cwd ~= chat.cwd
    local place = elsewhere and ' in ' .. text.code(text.relative(params.cwd, chat.cwd)) or ''
    return about_command(('Run this command%s?'):format(place), params)
  end,
  ask = function(params)
    local again = params.additionalPermissions and 'Run it, and allow the same again in this thread'
      or 'Run it, and again in this thread without asking'
    local choices = { { label = again, value = 'acceptForSession' } }
    local prefix = params.proposedExecpolicyAmendment
    if prefix then
      local reach = vim.tbl_get(params, 'treadle', 'outside') and ', OUTSIDE the sandbox' or ''
      choices[#choices + 1] = {
        label = 'Always run commands that start with '
          .. text.code(table.concat(prefix, ' '))
          .. reach,
        value = { acceptWithExecpolicyAmendment = { execpolicy_amendment = prefix } },
      }
    end
    local script = render.script(params.command or '')
    local shown = text.code(script, 60)
    local partial = shown ~= '`' .. script .. '`' and ' (in full in the chat)' or ''
    -- The server's own words on the sandbox come last, so a long reason loses its start.
    local reason = text.label(params.reason or '', math.huge)
    reason = vim.fn.strchars(reason) > 120 and '…' .. vim.fn.slice(reason, -120) or reason
    local prompt = vim.trim(('Run %s%s? %s'):format(shown, partial, reason))
    local whole = partial ~= '' and scratch.float('command', text.lines(script)) or nil
    local decision = pick_decision(prompt, 'Run it', choices)
    scratch.delete(whole)
    return decision
  end,
}

---@type treadle.Dialog
M.change = {
  kind = 'change',
  outright = plain_decision,
  describe = function(params)
    return M.heading('Apply this change?', params.reason)
  end,
  ask = function()
    return pick_decision('Apply this change?', 'Apply it', {
      { label = 'Apply it, and stop asking about these files', value = 'acceptForSession' },
    })
  end,
}

--- The dialog for a request to approve a command, or something that a running one does.
---@param params table
---@return treadle.Dialog
function M.of_command(params)
  return not params.approvalId and command
    or params.kind == 'writeStdin' and input
    or params.networkApprovalContext and connection
    or port
end

return M
