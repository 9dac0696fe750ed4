-- For each kind of request to the user: how the chat shows it and how `vim.ui` asks it. Questions
-- and forms are here, and approvals in their own module.

local approvals = require('treadle.approvals')
local async = require('treadle.async')
local render = require('treadle.render')
local text = require('treadle.text')

---@class treadle.Dialog
---@field kind string
---@field describe fun(params: table, chat: treadle.Chat): string[]
--- If it is dismissed: nil, and the reply so far.
---@field ask async fun(params: table, chat: treadle.Chat): table?, table?
---@field outright fun(params: table, verdict: 'accept'|'decline'): table? Nil if it takes more.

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
        return nil, { answers = answers }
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
      return nil, { content = content }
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
    local lines =
      approvals.heading(('MCP server %s:'):format(text.code(params.serverName)), params.message)
    return vim.list_extend(lines, params.url and text.fenced(text.lines(params.url)) or {})
  end,
  ask = function(params)
    local accept = params.url and 'Open ' .. text.label(params.url)
      or has_fields(params) and 'Answer'
      or 'Allow'
    local choices = { { label = accept, value = 'accept' }, approvals.DECLINE }
    choices[3] = not (params.url or has_fields(params)) and approvals.EXPLAIN or nil
    if params.url and not params.url:match('^https?://') then
      -- Any other kind of address could start a program.
      table.remove(choices, 1)
    end
    local action = async.select(text.label(params.serverName .. ': ' .. params.message), choices)
    if action == 'explain' then
      return approvals.explained({ action = 'decline' })
    elseif action ~= 'accept' then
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
  ['item/fileChange/requestApproval'] = approvals.change,
  ['item/tool/requestUserInput'] = questions,
  ['mcpServer/elicitation/request'] = elicitation,
}

local M = {}

--- The dialog for a request, if the user can answer it.
---@param method string
---@param params table
---@return treadle.Dialog?
function M.of(method, params)
  local is_command = method == 'item/commandExecution/requestApproval'
  return is_command and approvals.of_command(params) or BY_METHOD[method]
end

return M
