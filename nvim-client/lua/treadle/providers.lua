-- Choosing a model provider, and setting one up: its address and key are checked, a model is
-- picked, and only then is anything saved.

local account = require('treadle.account')
local async = require('treadle.async')
local render = require('treadle.render')
local server = require('treadle.server')
local text = require('treadle.text')

local M = {}

---@class treadle.ProviderDraft
---@field id? string
---@field name? string
---@field baseUrl? string
---@field wireApi? string
---@field apiKey? string

local COMPLETION_PATIENCE_MS = 2000

---@async
---@return table[]
function M.list()
  return server.request('treadle/provider/list').data
end

--- For completion, which cannot be answered later.
---@return string[]
function M.ids()
  return vim.tbl_map(function(provider)
    return provider.id
  end, async.block(COMPLETION_PATIENCE_MS, M.list) or {})
end

---@param chat treadle.Chat
---@param provider table
local function describe(chat, provider)
  local state = provider.problem
    or provider.state == 'needsKey' and 'needs a key'
    or provider.keySource and 'key from ' .. provider.keySource
    or provider.baseUrl
  local current = provider.id == chat.settings.modelProvider and ' (current)' or ''
  return text.label(provider.name .. current .. (state and ' · ' .. state or ''), 100)
end

--- A listed provider, or else 'address' or 'chatgpt'.
---@async
---@param chat treadle.Chat
---@param providers table[]
local function pick(chat, providers)
  local choices = vim.tbl_map(function(provider)
    return { label = describe(chat, provider), value = provider }
  end, providers)
  choices[#choices + 1] = { label = 'Any other server, by its address…', value = 'address' }
  choices[#choices + 1] = { label = 'Sign in with ChatGPT, in a browser…', value = 'chatgpt' }
  return async.select('Provider', choices)
end

--- Asks for the part of a draft that is missing or was refused.
---@async
---@param draft treadle.ProviderDraft
---@param part 'key'|'address'
---@return boolean given
local function ask_for(draft, part)
  local answer
  if part == 'key' then
    answer = async.secret(('API key for %s:'):format(text.label(draft.baseUrl or draft.id or '')))
    draft.apiKey = answer and vim.trim(answer)
  else
    answer = async.input('Address, such as http://localhost:8080/v1:', draft.baseUrl)
    -- A key that was typed for one address is not tried at another.
    draft.baseUrl, draft.apiKey = answer and vim.trim(answer), nil
  end
  return (answer or '') ~= ''
end

--- Checks a draft until it works or the user gives up.
---@async
---@param chat treadle.Chat
---@param draft treadle.ProviderDraft
---@param missing? 'key'|'address'
---@return table? found
local function check(chat, draft, missing)
  while not missing or ask_for(draft, missing) do
    chat.transcript:put('provider', render.notice('Checking the provider…'))
    local found = server.request('treadle/provider/check', draft)
    if not found.fault then
      chat.transcript:remove('provider')
      -- Neovim's own dialog, which comes next, would hold the screen as it is.
      chat.transcript:flush()
      return found
    end
    chat.transcript:put('provider', render.notice(found.fault.message, 'TreadleError'))
    chat.transcript:show_end()
    missing = found.fault.kind == 'key' and 'key' or draft.baseUrl and 'address' or nil
    if not missing then
      return nil
    end
  end
end

---@async
---@param models table[]
---@return string?
local function pick_model(models)
  local choices = vim.tbl_map(function(model)
    return { label = text.label(model.displayName), value = model.model }
  end, models)
  choices[#choices + 1] = { label = 'Another, by its name…', value = true }
  local model = #models == 0 or async.select('Model', choices)
  model = model == true and vim.trim(async.input('Name of the model:') or '') or model
  return model ~= '' and model ~= true and model or nil
end

--- The id under which to save an address: the one that it has, or a new one.
---@async
---@param address string
---@param providers table[]
---@return string?
local function id_for(address, providers)
  local taken = {}
  for _, provider in ipairs(providers) do
    if provider.baseUrl == address then
      return provider.id
    end
    taken[provider.id] = true
  end
  local prompt = 'Save it under the name:'
  local id = address:match('//([^/?]*)'):gsub('.*@', ''):gsub('[^%w_-]+', '-') ---@type string?
  repeat
    id = async.input(prompt, id)
    prompt = taken[id] and 'That name is in use. Another:' or 'Use letters, digits, - and _:'
  until not id or (not taken[id] and id:match('^[%w_-]+$') and #id <= 64)
  return id
end

--- Whether new threads are to use the provider too, or nil if the user backs out.
---@async
---@param providers table[]
---@return boolean?
local function becomes_default(providers)
  local has_default = vim.iter(providers):any(function(provider)
    return provider.isDefault and provider.state == 'ready'
  end)
  return not has_default
    or async.select('Use it for', {
      { label = 'This thread and new ones', value = true },
      { label = 'This thread only', value = false },
    })
end

---@async
---@param chat treadle.Chat
---@param draft treadle.ProviderDraft
---@param found table
---@param providers table[]
local function adopt(chat, draft, found, providers)
  local model = pick_model(found.models)
  if model and draft.baseUrl then
    draft.baseUrl, draft.wireApi = found.baseUrl, found.wireApi
    draft.id = id_for(found.baseUrl, providers)
  end
  local default = model and draft.id and becomes_default(providers)
  if not (model and draft.id) or default == nil then
    return chat:notice('Nothing was saved.')
  end
  local wish = { makeDefault = default, model = default and model or nil }
  local saved = server.request('treadle/provider/save', vim.tbl_extend('error', draft, wish))
  chat:request('treadle/thread/provider/set', { modelProvider = draft.id, model = model })
  chat.transcript:remove('login')
  chat.transcript:remove('failure')
  local who = default and 'This thread and new ones use' or 'This thread uses'
  chat:notice(('%s %s on %s.'):format(who, text.code(model), text.label(saved.provider.name)))
end

--- Moves the thread to a provider, which is set up first if need be.
---@async
---@param chat treadle.Chat
---@param id? string
---@param new_key? boolean Whether to ask for a key even though the provider has one.
function M.choose(chat, id, new_key)
  local providers = M.list()
  local chosen = not id and pick(chat, providers)
    or vim.iter(providers):find(function(provider)
      return provider.id == id
    end)
  if chosen == 'chatgpt' then
    return account.sign_in(chat)
  elseif not chosen then
    return id and error(('There is no provider "%s".'):format(id), 0)
  end
  local draft, missing = {}, 'address' ---@type treadle.ProviderDraft, 'key'|'address'|nil
  if chosen ~= 'address' then
    local wants_key = chosen.state == 'needsKey' or (new_key and chosen.keySource)
    draft, missing = { id = chosen.id }, wants_key and 'key' or nil
  end
  chat.transcript:remove('provider')
  local found = check(chat, draft, missing)
  if found then
    adopt(chat, draft, found, providers)
  end
end

--- `:Treadle login`. A server without Treadle's extensions can only sign in to OpenAI.
---@async
---@param chat treadle.Chat
---@param id? string
function M.login(chat, id)
  server.start()
  if server.has('providers') then
    M.choose(chat, id, true)
  else
    account.login(chat)
  end
end

return M
