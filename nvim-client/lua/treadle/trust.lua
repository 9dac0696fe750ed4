-- Asks once whether the user trusts a project, its own settings, and each new or changed hook. Only
-- an explicit choice is ever recorded.

local async = require('treadle.async')
local hooks = require('treadle.hooks')
local reading = require('treadle.reading')
local scratch = require('treadle.scratch')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

---@type table<string, boolean> The roots and digests that were asked about in this Neovim.
local asked = {}

---@async
local function record(folder, entry)
  local edit = { keyPath = 'projects', mergeStrategy = 'upsert', value = { [folder] = entry } }
  server.request('config/value/write', edit)
end

---@param path string
local function short(path)
  return text.label(vim.fn.fnamemodify(path, ':~'))
end

---@async
---@param root string
---@param preface? string
---@return string? level
local function ask_about_project(root, preface)
  asked[root] = true
  reading.restart()
  local level = async.select(('%sDo you trust %s?'):format(preface or '', short(root)), {
    { label = 'Yes: edit files and run sandboxed commands here without asking', value = 'trusted' },
    { label = 'No: ask before edits and commands', value = 'untrusted' },
  })
  if level == 'trusted' and not reading.restart() then
    return ask_about_project(root, 'Too soon to have been read. ')
  elseif level then
    record(root, { trust_level = level })
  end
  return level
end

--- Shows the project's own config and rules, which count only once they are accepted.
---@async
local function ask_about_content(content)
  asked[content.digest] = true
  local lines = {}
  for _, file in ipairs(content.files) do
    vim.list_extend(lines, { text.code(short(file.path)) })
    vim.list_extend(lines, text.fenced(text.lines(file.text)))
  end
  local buffer = scratch.show('project-settings', lines)
  local prompt = ('Use the settings in %s/.codex? They can run programs.'):format(
    short(content.folder)
  )
  local answer = async.select(prompt, {
    { label = 'Not now', value = 'no' },
    { label = 'Let me read them first; :Treadle trust asks again', value = 'read' },
    { label = 'Yes, as they are now', value = 'yes' },
  })
  if answer ~= 'read' then
    scratch.delete(buffer)
  end
  if answer == 'yes' then
    record(content.folder, { accepted_content = content.digest })
  end
end

---@async
---@param cwd string
---@return table
local function project_of(cwd)
  -- A server without Treadle's extensions tells of nothing to ask about.
  return server.request('config/read', { cwd = cwd }).treadle or { pending = {} }
end

local function is_undecided(project)
  return project.root and not (project.trust or asked[project.root])
end

--- The project's own settings that the user has yet to be asked about.
local function unseen_contents(project, again)
  return vim.tbl_filter(function(content)
    return project.trust == 'trusted' and (again or not asked[content.digest])
  end, project.pending)
end

---@async
---@param cwd string
---@param again? boolean
local function unseen_hooks(cwd, again)
  return vim.tbl_filter(function(hook)
    return hooks.is_waiting(hook) and (again or not asked[hook.key .. hook.currentHash])
  end, hooks.list(cwd))
end

--- Whether `settle` would open a dialog.
---@async
---@param cwd string
---@return boolean
function M.has_questions(cwd)
  local project = project_of(cwd)
  return is_undecided(project) or #unseen_contents(project) > 0 or #unseen_hooks(cwd) > 0
end

--- Asks what has not been decided about the project of `cwd`, or with `again`, everything.
---@async
---@param cwd string
---@param again? boolean
---@return string? chosen The level of trust, if the user chose one just now.
function M.settle(cwd, again)
  local project = project_of(cwd)
  local chosen
  if is_undecided(project) or (again and project.root) then
    chosen = ask_about_project(project.root)
    project.trust = chosen or project.trust
  end
  for _, content in ipairs(unseen_contents(project, again)) do
    ask_about_content(content)
  end
  for _, hook in ipairs(unseen_hooks(cwd, again)) do
    asked[hook.key .. hook.currentHash] = true
    hooks.ask(hook)
  end
  return chosen
end

return M
