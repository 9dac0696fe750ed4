-- How each item of a turn looks in the chat: pure functions from the protocol to Markdown lines.

local text = require('treadle.text')

local M = {}

local SHOWN_OUTPUT_LINES = 1000
local LIVE_OUTPUT_LINES = 10

---@class treadle.View
---@field lines string[]
---@field fold? boolean Whether the lines fold under the first.
---@field compact? boolean Whether it sits right below another compact view, with no blank line.
---@field mark? string The highlight of the first word.
---@field highlight? string The highlight of all of it.

local MARKS = {
  inProgress = { '…', 'TreadleRunning' },
  completed = { '✓', 'TreadleDone' },
  failed = { '✗', 'TreadleError' },
  declined = { '✗', 'TreadleWarning' },
}

--- Markdown whose last code block is closed, so that it cannot swallow what follows.
---@param source string
---@return string[]
local function markdown(source)
  local lines = text.lines((vim.trim(source):gsub('\r\n', '\n')))
  lines[#lines + 1] = select(2, text.prose(lines))
  return lines
end

--- What a terminal would leave of some output, cut to its last `limit` lines.
---@param output string
---@param limit integer
---@return string[]
local function terminal_lines(output, limit)
  local all = output == '' and {} or text.lines(output)
  local lines = #all > limit and { '…' } or {}
  for index = math.max(1, #all - limit + 1), #all do
    local plain = all[index]:gsub('\27%[[0-?]*[ -/]*[@-~]', ''):gsub('\r+$', '')
    lines[#lines + 1] = plain:match('^.*\r(.*)') or plain
  end
  return lines
end

--- A line for something the agent did. Its details are folded once it is over.
---@param status string
---@param title string
---@param details? string[]
---@return treadle.View
local function action(status, title, details)
  local mark = MARKS[status] or MARKS.completed
  local header = ('%s %s%s'):format(mark[1], title, status == 'declined' and ' · declined' or '')
  return {
    lines = vim.list_extend({ header }, details or {}),
    fold = status ~= 'inProgress',
    compact = true,
    mark = mark[2],
  }
end

--- The script of a command that only wraps it in a shell, and otherwise the whole command.
---@param command string
---@return string
function M.script(command)
  for _, shell in ipairs({ 'bash', 'zsh', 'sh' }) do
    local argument = command:match('^/bin/' .. shell .. ' %-l?c (.+)$')
      or command:match('^/usr/bin/' .. shell .. ' %-l?c (.+)$')
    if argument then
      local quoted = argument:gsub([['"'"']], '\0'):match("^'([^']*)'$")
      return quoted and (quoted:gsub('%z', "'")) or argument:match('^[%w_./-]+$') or command
    end
  end
  return command
end

---@type table<string, fun(item: table, live: boolean, cwd: string, agents: table): treadle.View>
local ITEMS = {}

function ITEMS.userMessage(item, _, cwd)
  local lines = {}
  for _, part in ipairs(item.content) do
    if part.type == 'text' then
      vim.list_extend(lines, markdown(part.text))
    else
      local name = part.type == 'skill' and part.name or text.relative(part.path or 'image', cwd)
      lines[#lines + 1] = ('- Attached: %s'):format(text.code(name))
    end
  end
  return { lines = lines }
end

function ITEMS.agentMessage(item)
  return { lines = item.text:find('%S') and markdown(item.text) or {} }
end

ITEMS.plan = ITEMS.agentMessage

function ITEMS.reasoning(item, live)
  local parts = #(item.summary or {}) > 0 and item.summary or item.content or {}
  local source = table.concat(parts, '\n\n')
  if not source:find('%S') then
    return live and action('inProgress', 'Thinking') or { lines = {} }
  end
  local quoted = vim.tbl_map(function(line)
    return vim.trim('> ' .. line)
  end, markdown(source))
  if live then
    return action('inProgress', 'Thinking', quoted)
  end
  local gist = source:match('%S[^\n]*'):gsub('[*`]', '')
  return action('completed', 'Thought: ' .. text.label(gist, 50), quoted)
end

function ITEMS.commandExecution(item, live)
  local script = M.script(item.command)
  local output =
    terminal_lines(item.aggregatedOutput or '', live and LIVE_OUTPUT_LINES or SHOWN_OUTPUT_LINES)
  local title = text.code(script, 60)
  local details = title ~= '`' .. script .. '`' and text.lines('$ ' .. script) or {}
  if (item.exitCode or 0) ~= 0 then
    title = ('%s · exit %d'):format(title, item.exitCode)
  end
  if not live and #output > 0 then
    title = ('%s · %s'):format(title, text.count(#text.lines(item.aggregatedOutput), 'line'))
  end
  vim.list_extend(details, output)
  return action(item.status, title, #details > 0 and text.fenced(details) or nil)
end

function ITEMS.fileChange(item, _, cwd)
  local names, details = {}, {}
  for _, change in ipairs(item.changes) do
    local name = text.code(text.relative(change.path, cwd))
    local target = change.kind.move_path
    names[#names + 1] = name
    if #item.changes > 1 or change.kind.type ~= 'update' or target then
      local moved = target and ' → ' .. text.code(text.relative(target, cwd)) or ''
      details[#details + 1] = ('%s %s%s'):format(change.kind.type, name, moved)
    end
    local sign = ({ add = '+', delete = '-' })[change.kind.type] or ''
    local lines = vim.tbl_map(function(line)
      return sign .. line:gsub('\r$', '')
    end, text.lines(change.diff))
    vim.list_extend(details, text.fenced(lines, 'diff'))
  end
  local title = #names > 3 and text.count(#names, 'file') or table.concat(names, ', ')
  return action(item.status, 'Edit ' .. title, details)
end

function ITEMS.mcpToolCall(item)
  local parts = { vim.json.encode(item.arguments or vim.empty_dict()) }
  for _, part in ipairs(item.result and item.result.content or {}) do
    parts[#parts + 1] = part.text or ('(%s)'):format(part.type)
  end
  parts[#parts + 1] = item.error and item.error.message
  local details = text.fenced(terminal_lines(table.concat(parts, '\n'), SHOWN_OUTPUT_LINES))
  return action(item.status, 'Tool ' .. text.code(item.server .. '.' .. item.tool), details)
end

local AGENT_VERBS = {
  spawnAgent = 'Start',
  sendInput = 'Write to',
  wait = 'Wait for',
  closeAgent = 'Close',
  resumeAgent = 'Resume',
}

function ITEMS.collabAgentToolCall(item, _, _, agents)
  local names, parts = {}, { item.prompt }
  for _, id in ipairs(item.receiverThreadIds) do
    local state = item.tool == 'wait' and item.agentsStates[id]
    names[#names + 1] = agents[id]
    if state then
      parts[#parts + 1] = ('%s: %s'):format(agents[id] or id, state.message or state.status)
    end
  end
  local title = ('%s sub-agent%s %s'):format(
    AGENT_VERBS[item.tool] or item.tool,
    #item.receiverThreadIds > 1 and 's' or '',
    table.concat(names, ', ')
  )
  local hint = item.tool == 'spawnAgent' and ' · :Treadle agents' or ''
  local lines = terminal_lines(table.concat(parts, '\n\n'), SHOWN_OUTPUT_LINES)
  return action(item.status, text.label(title) .. hint, #parts > 0 and text.fenced(lines) or nil)
end

---@param title fun(item: table, cwd: string): string
local function one_liner(title)
  return function(item, live, cwd)
    return action(live and 'inProgress' or item.status or 'completed', title(item, cwd))
  end
end

ITEMS.webSearch = one_liner(function(item)
  return 'Search the web ' .. (item.query ~= '' and text.code(item.query) or '')
end)

ITEMS.imageView = one_liner(function(item, cwd)
  return 'View ' .. text.code(text.relative(item.path, cwd))
end)

ITEMS.hookPrompt = one_liner(function(item)
  local reasons = vim.tbl_map(function(fragment)
    return fragment.text
  end, item.fragments)
  return 'Hook: ' .. text.label(table.concat(reasons, ' '))
end)

ITEMS.contextCompaction = one_liner(function()
  return 'Compact the conversation'
end)

-- It completes as the review begins, so a mark would claim a success that may never come.
function ITEMS.enteredReviewMode(item)
  return M.notice('Review: ' .. text.label(item.review))
end

-- The findings follow as a message.
function ITEMS.exitedReviewMode()
  return { lines = {} }
end

local other_item = one_liner(function(item)
  return text.label(item.tool or item.type)
end)

---@param item table
---@param live boolean Whether the item has yet to complete.
---@param cwd string
---@param agents table<string, string> The names of sub-agents, by thread.
---@return treadle.View
function M.item(item, live, cwd, agents)
  return (ITEMS[item.type] or other_item)(item, live, cwd, agents)
end

---@param aside table
---@return treadle.View
function M.aside(aside)
  if aside.type == 'abandoned' then
    return action('failed', 'A response broke off, and was asked for again')
  end
  local lines = {}
  for _, asked in ipairs(aside.questions or {}) do
    local answer = #asked.answers > 0 and table.concat(asked.answers, ', ') or '(no answer)'
    lines[#lines + 1] = '- ' .. text.label(asked.question, math.huge)
    lines[#lines + 1] = '  You: ' .. text.label(answer, math.huge)
  end
  return { lines = lines }
end

--- The agent's to-do list.
---@param update table The params of `turn/plan/updated`.
---@return treadle.View
function M.steps(update)
  local lines = update.explanation and markdown(update.explanation) or {}
  for _, step in ipairs(update.plan) do
    local box = ({ completed = 'x', inProgress = '-' })[step.status] or ' '
    lines[#lines + 1] = ('- [%s] %s'):format(box, text.label(step.step))
  end
  return { lines = lines }
end

--- Words from the plugin or the server, as opposed to the model.
---@param message string
---@param highlight? string
---@return treadle.View
function M.notice(message, highlight)
  return { lines = markdown(message), highlight = highlight or 'TreadleMuted' }
end

---@param failure table A turn's error.
---@return string
function M.failure(failure)
  local details = failure.additionalDetails
  return failure.message .. (details and details ~= failure.message and '\n' .. details or '')
end

return M
