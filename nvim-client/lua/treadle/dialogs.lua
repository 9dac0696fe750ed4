-- For each kind of request to the user: how the chat shows it and how `vim.ui` asks it.
--
-- A picker's title is one short line, so the chat always shows the whole of what is approved.
-- A choice keeps its number: approving once is 1, declining is 2, and what allows more comes last.

local async = require('treadle.async')
local render = require('treadle.render')
local text = require('treadle.text')

---@class treadle.Dialog
---@field kind string
---@field describe fun(params: table, chat: treadle.Chat): string[]
---@field ask async fun(params: table, chat: treadle.Chat): table? Nil if it was dismissed.
---@field outright fun(params: table, verdict: 'accept'|'decline'): table? Nil if it takes more.

local DECLINE = { label = 'Decline', value = 'decline' }
local CANCEL = { label = 'Decline and stop the turn', value = 'cancel' }

---@param title string
---@param reason? string
local function heading(title, reason)
  return vim.list_extend({ title }, reason and render.notice(reason).lines or {})
end

---@async
local function pick_decision(prompt, choices)
  local decision = async.select(prompt, choices)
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
    return pick_decision(('Type what the chat shows into %s?'):format(running), {
      { label = 'Type it', value = 'accept' },
      DECLINE,
      CANCEL,
      { label = 'Type it, and anything more into this command', value = 'acceptForSession' },
    })
  end,
}

---@param title string
local function about_command(title, params)
  local script = text.fenced(text.lines(render.script(params.command or '')))
  return vim.list_extend(heading(title, params.reason), script)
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
    local always = { network_policy_amendment = { host = host, action = 'allow' } }
    return pick_decision(('Connect to %s?'):format(text.code(host)), {
      { label = 'Allow it for this command', value = 'accept' },
      DECLINE,
      CANCEL,
      { label = 'Allow it in this thread', value = 'acceptForSession' },
      {
        label = 'Always allow it in this project',
        value = { applyNetworkPolicyAmendment = always },
      },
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
    local choices = { { label = 'Open it', value = 'accept' }, DECLINE, CANCEL }
    return pick_decision(text.label(params.reason or '', 120), choices)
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
    local choices = {
      { label = 'Run it', value = 'accept' },
      DECLINE,
      CANCEL,
      { label = 'Run it, and again in this thread without asking', value = 'acceptForSession' },
    }
    local prefix = params.proposedExecpolicyAmendment
    if prefix then
      choices[#choices + 1] = {
        label = 'Always run commands that start with ' .. text.code(table.concat(prefix, ' ')),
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
    return pick_decision(prompt, choices)
  end,
}

---@type treadle.Dialog
local change = {
  kind = 'change',
  outright = plain_decision,
  describe = function(params)
    return heading('Apply this change?', params.reason)
  end,
  ask = function()
    return pick_decision('Apply this change?', {
      { label = 'Apply it', value = 'accept' },
      DECLINE,
      CANCEL,
      { label = 'Apply it, and stop asking about these files', value = 'acceptForSession' },
    })
  end,
}

---@async
---@return string?
local function ask_question(question)
  local prompt = text.label(question.question)
  local choices = vim.tbl_map(function(option)
    local detail = option.description ~= '' and ': ' .. option.description or ''
    return { label = text.label(option.label .. detail), value = option.label }
  end, question.options or {})
  if #choices > 0 then
    choices[#choices + 1] = question.isOther and { label = 'Something else…', value = true }
      or nil
    local answer = async.select(prompt, choices)
    if answer ~= true then
      return answer
    end
  end
  return (question.isSecret and async.secret or async.input)(prompt)
end

---@type treadle.Dialog
local questions = {
  kind = 'question',
  outright = function(_, verdict)
    return verdict == 'decline' and { answers = vim.empty_dict() } or nil
  end,
  describe = function(params)
    local lines = {}
    for _, question in ipairs(params.questions) do
      vim.list_extend(lines, render.notice(question.question).lines)
    end
    return lines
  end,
  ask = function(params)
    local answers = vim.empty_dict()
    for _, question in ipairs(params.questions) do
      local answer = ask_question(question)
      if not answer then
        return nil
      end
      answers[question.id] = { answers = { answer } }
    end
    return { answers = answers }
  end,
}

--- The values that a form field allows, if it lists them.
---@return treadle.Choice[]?
local function options_of(field)
  if field.type == 'boolean' then
    return { { label = 'Yes', value = true }, { label = 'No', value = false } }
  end
  local choices = {}
  for position, value in ipairs(field.enum or {}) do
    choices[position] =
      { label = text.label((field.enumNames or {})[position] or value), value = value }
  end
  for position, option in ipairs(field.oneOf or field.anyOf or {}) do
    choices[position] = { label = text.label(option.title), value = option.const }
  end
  return #choices > 0 and choices or nil
end

---@async
---@return any[]?
local function ask_several(prompt, choices)
  local chosen = {}
  while true do
    local remaining = vim.tbl_filter(function(choice)
      return not vim.list_contains(chosen, choice.value)
    end, choices)
    local value =
      async.select(prompt, vim.list_extend(remaining, { { label = 'Done', value = chosen } }))
    if value == nil or value == chosen then
      return value
    end
    chosen[#chosen + 1] = value
  end
end

--- A form field's value: `vim.NIL` if it is left out, and nil if the dialog was dismissed.
---@async
local function ask_field(name, field, required)
  local detail = field.description and (' (%s)'):format(field.description) or ''
  local prompt = text.label((field.title or name) .. detail) .. ':'
  if field.type == 'array' then
    return ask_several(prompt, options_of(field.items or {}) or {})
  end
  local choices = options_of(field)
  if choices then
    choices[#choices + 1] = not required and { label = 'Leave it out', value = vim.NIL } or nil
    return async.select(prompt, choices)
  end
  local answer = async.input(prompt, field.default and text.label(tostring(field.default), 4096))
  if answer == '' and not required then
    return vim.NIL
  elseif not answer or field.type == 'string' then
    return answer
  end
  local number = tonumber(answer)
  if number and math.abs(number) < math.huge and (field.type == 'number' or number % 1 == 0) then
    return number
  end
  async.notify(field.type == 'number' and 'That is not a number.' or 'That is not a whole number.')
  return ask_field(name, field, required)
end

---@async
local function fill_form(schema)
  local content = vim.empty_dict()
  for name, field in vim.spairs(schema.properties or {}) do
    local value = ask_field(name, field, vim.list_contains(schema.required or {}, name))
    if value == nil then
      return nil
    elseif value ~= vim.NIL then
      content[name] = value
    end
  end
  return { action = 'accept', content = content }
end

local function has_fields(params)
  return next(params.requestedSchema and params.requestedSchema.properties or {}) ~= nil
end

---@type treadle.Dialog
local elicitation = {
  kind = 'mcp',
  outright = function(params, verdict)
    if verdict == 'decline' then
      return { action = 'decline' }
    end
    return not (params.url or has_fields(params))
        and { action = 'accept', content = vim.empty_dict() }
      or nil
  end,
  describe = function(params)
    local lines = heading(('MCP server %s:'):format(text.code(params.serverName)), params.message)
    return vim.list_extend(lines, params.url and text.fenced(text.lines(params.url)) or {})
  end,
  ask = function(params)
    local accept = params.url and 'Open ' .. text.label(params.url)
      or has_fields(params) and 'Answer'
      or 'Allow'
    local choices = { { label = accept, value = 'accept' }, DECLINE }
    if params.url and not params.url:match('^https?://') then
      -- Any other kind of address could start a program.
      table.remove(choices, 1)
    end
    local action = async.select(text.label(params.serverName .. ': ' .. params.message), choices)
    if action ~= 'accept' then
      return action and { action = action }
    elseif params.url then
      vim.ui.open(params.url)
      return { action = 'accept' }
    end
    return fill_form(params.requestedSchema or {})
  end,
}

---@type table<string, treadle.Dialog>
local BY_METHOD = {
  ['item/commandExecution/requestApproval'] = command,
  ['item/fileChange/requestApproval'] = change,
  ['item/tool/requestUserInput'] = questions,
  ['mcpServer/elicitation/request'] = elicitation,
}

local M = {}

--- The dialog for a request, if the user can answer it.
---@param method string
---@param params table
---@return treadle.Dialog?
function M.of(method, params)
  local dialog = BY_METHOD[method]
  if dialog ~= command or not params.approvalId then
    return dialog
  end
  return params.kind == 'writeStdin' and input
    or params.networkApprovalContext and connection
    or port
end

return M
