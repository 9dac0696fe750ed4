-- Text as lines, as Markdown and as a label. Nothing here changes the editor.

local M = {}

---@diagnostic disable-next-line: deprecated
local diff = vim.text.diff or vim.diff

--- The lines of a text. A final line break ends the last line and starts no new one.
---@param text string
---@return string[]
function M.lines(text)
  local lines = vim.split(text, '\n', { plain = true })
  if #lines > 1 and lines[#lines] == '' then
    lines[#lines] = nil
  end
  return lines
end

---@param text string
---@return boolean
function M.is_utf8(text)
  -- A stray byte comes back from the round trip as a character of two bytes.
  local beyond_ascii = text:gsub('[%z\1-\127]+', ' ')
  return vim.fn.list2str(vim.fn.str2list(beyond_ascii)) == beyond_ascii
end

--- One printable line of at most `width` characters, for pickers, headers and messages.
---@param text string
---@param width? number
---@return string
function M.label(text, width)
  width = width or 200
  local line = vim.trim((text:gsub('[%s%z]+', ' ')))
  if vim.fn.strchars(line) > width then
    line = vim.fn.strcharpart(line, 0, width - 1) .. '…'
  end
  return vim.fn.strtrans(line)
end

---@param amount integer
---@param noun string
---@return string
function M.count(amount, noun)
  return ('%d %s%s'):format(amount, noun, amount == 1 and '' or 's')
end

--- `path` relative to `folder` if it lies inside, and otherwise as it is.
---@param path string
---@param folder string
---@return string
function M.relative(path, folder)
  local prefix = folder:gsub('/$', '') .. '/'
  return vim.startswith(path, prefix) and path:sub(#prefix + 1) or path
end

--- Whether a file is one of `paths` or lies in one. With none given, every file is.
---@param path string
---@param paths? string[] With links resolved.
---@return boolean
function M.is_among(path, paths)
  local real = paths and vim.fn.resolve(path) or path
  return not paths
    or vim.iter(paths):any(function(other)
      return real == other or M.relative(real, other) ~= real
    end)
end

--- More backticks than any run of them in `text`.
local function backticks(text, least)
  for run in text:gmatch('`+') do
    least = math.max(least, #run + 1)
  end
  return ('`'):rep(least)
end

--- A label as inline code.
---@param text string
---@param width? integer
---@return string
function M.code(text, width)
  local label = M.label(text, width)
  local ticks = backticks(label, 1)
  local padding = #ticks > 1 and ' ' or ''
  return ticks .. padding .. label .. padding .. ticks
end

--- A code block that nothing in `lines` can close.
---@param lines string[]
---@param language? string
---@return string[]
function M.fenced(lines, language)
  local fence = backticks(table.concat(lines, '\n'), 3)
  local block = vim.list_extend({ fence .. (language or '') }, lines)
  block[#block + 1] = fence
  return block
end

--- The lines outside code blocks, and the fence of a block that was left open.
---@param lines string[]
---@return string[] prose
---@return string? open_fence
function M.prose(lines)
  local prose, open = {}, nil
  for _, line in ipairs(lines) do
    local indent, fence, rest = line:match('^( *)(```+)([^`]*)$')
    if not fence then
      indent, fence, rest = line:match('^( *)(~~~+)(.*)$')
    end
    if not open and fence then
      open = indent .. fence
    elseif not open then
      prose[#prose + 1] = line
    elseif fence and vim.trim(rest) == '' and vim.startswith(fence, vim.trim(open)) then
      open = nil
    end
  end
  return prose, open
end

--- Where two texts differ, as { old start, old count, new start, new count }. With a count of 0,
--- the start is the line before.
---@param before string
---@param after string
---@return integer[][]
function M.hunks(before, after)
  return diff(before, after, { result_type = 'indices' }) --[[@as integer[][] ]]
end

return M
