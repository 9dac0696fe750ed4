-- Context from the editor. It goes into the prompt as text, so the user sees all that is sent and
-- can edit it. Only the cursor's place is added on sending, and the transcript shows that.

local config = require('treadle.config')
local server = require('treadle.server')
local text = require('treadle.text')

local api = vim.api

local M = {}

local SEVERITIES = { 'error', 'warning', 'note', 'hint' }
local IMAGES = { png = true, jpg = true, jpeg = true, gif = true, webp = true }

---@class treadle.Range
---@field first integer
---@field last integer
---@field lines? string[] The selected text, where that may be less than whole lines.

--- How a prompt refers to a file.
---@param path string
---@return string
function M.mention(path)
  return path:find('%s') and ('@"%s"'):format(path) or '@' .. path
end

---@param chat treadle.Chat
---@param buffer integer
local function name_of(chat, buffer)
  local name = api.nvim_buf_get_name(buffer)
  return name == '' and 'an unnamed buffer' or chat:name_of(name)
end

--- Where the cursor is in a window, if that shows a file of the chat's folder. None of its text.
---@param chat treadle.Chat
---@param window? integer
---@return string?
function M.cursor(chat, window)
  if not (window and config.get().send_cursor) then
    return nil
  end
  local path = api.nvim_buf_get_name(api.nvim_win_get_buf(window))
  local name = chat:name_of(path)
  if name ~= path and text.is_utf8(name) then
    return ('(My cursor is at %s:%d.)'):format(name, api.nvim_win_get_cursor(window)[1])
  end
end

--- A message without the cursor's place at its end.
---@param message string
---@return string
function M.without_cursor(message)
  return (message:gsub('%s*%(My cursor is at [^\n]*%.%)$', ''))
end

--- The Visual selection, if there is one. It ends Visual mode.
---@return treadle.Range?
function M.take_selection()
  local kind = vim.fn.mode()
  if not kind:find('^[vV\22]') then
    return nil
  end
  local from, to = vim.fn.getpos('v'), vim.fn.getpos('.')
  local lines = vim.fn.getregion(from, to, { type = kind })
  vim.cmd('normal! ' .. kind)
  return { first = math.min(from[2], to[2]), last = math.max(from[2], to[2]), lines = lines }
end

--- Some lines of the current buffer as a code block. Without a range, a mention of its file.
---@param chat treadle.Chat
---@param range? treadle.Range
---@return string
function M.excerpt(chat, range)
  local name = name_of(chat, 0)
  if not range and vim.bo.buftype == '' and vim.uv.fs_stat(api.nvim_buf_get_name(0)) then
    return M.mention(name) .. ' '
  end
  range = range or { first = 1, last = vim.fn.line('$') }
  local place = range.first == range.last and ('line %d'):format(range.first)
    or ('lines %d-%d'):format(range.first, range.last)
  local lines = range.lines or api.nvim_buf_get_lines(0, range.first - 1, range.last, true)
  local block = text.fenced(lines, vim.bo.filetype)
  return ('From %s, %s:\n%s\n'):format(name, place, table.concat(block, '\n'))
end

--- The diagnostics of the current buffer or of a range in it, each with its line of code.
---@param chat treadle.Chat
---@param range? treadle.Range
---@return string
function M.diagnostics(chat, range)
  local found = vim.tbl_filter(function(diagnostic)
    return not range or (diagnostic.end_lnum + 1 >= range.first and diagnostic.lnum < range.last)
  end, vim.diagnostic.get(0))
  if #found == 0 then
    error('There are no diagnostics here.', 0)
  end
  table.sort(found, function(a, b)
    return a.lnum < b.lnum or (a.lnum == b.lnum and a.col < b.col)
  end)
  local lines = {}
  for _, diagnostic in ipairs(found) do
    local origin = vim.trim(('%s %s'):format(diagnostic.source or '', diagnostic.code or ''))
    local report = ('%s:%d:%d: %s: %s%s'):format(
      name_of(chat, 0),
      diagnostic.lnum + 1,
      diagnostic.col + 1,
      SEVERITIES[diagnostic.severity],
      diagnostic.message,
      origin ~= '' and (' [%s]'):format(origin) or ''
    )
    vim.list_extend(lines, text.lines(report))
    lines[#lines + 1] = '    ' .. vim.trim(vim.fn.getline(diagnostic.lnum + 1))
  end
  return ('Diagnostics:\n%s\n'):format(table.concat(text.fenced(lines), '\n'))
end

--- The enabled skills, by name.
---@async
---@param chat treadle.Chat
---@return table<string, table>
function M.skills(chat)
  local skills = {}
  for _, entry in ipairs(server.request('skills/list', { cwds = { chat.cwd } }).data) do
    for _, skill in ipairs(entry.skills) do
      skills[skill.name] = skill.enabled and skill or nil
    end
  end
  return skills
end

--- A message as the protocol's inputs: its text, and the images and skills that it names outside
--- code blocks. Other files stay names, which the agent reads under the sandbox's rules.
---@async
---@param chat treadle.Chat
---@param message string
---@return table[]
function M.inputs(chat, message)
  local inputs = { { type = 'text', text = message } }
  local prose = ' ' .. table.concat(text.prose(text.lines(message)), ' ')
  for _, pattern in ipairs({ '%s@"([^"]+)"', '%s@([^%s"]%S*%w)' }) do
    for name in prose:gmatch(pattern) do
      local path = vim.fs.normalize(name, { expand_env = false })
      path = vim.startswith(path, '/') and path or vim.fs.joinpath(chat.cwd, path)
      if IMAGES[path:lower():match('%.(%a+)$')] and vim.uv.fs_stat(path) then
        inputs[#inputs + 1] = { type = 'localImage', path = path }
      end
    end
  end
  local skills = prose:find('%s%$%w') and M.skills(chat) or {}
  for name in prose:gmatch('%s%$([%w_:-]*%w)') do
    if skills[name] then
      inputs[#inputs + 1] = { type = 'skill', name = name, path = skills[name].path }
      skills[name] = nil
    end
  end
  return inputs
end

return M
