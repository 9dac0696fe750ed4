-- The one server process. Any request starts it if need be, which is all that a restart takes.

local Connection = require('treadle.rpc')
local async = require('treadle.async')
local buffers = require('treadle.buffers')
local config = require('treadle.config')

local M = {}

local HANDSHAKE = {
  clientInfo = { name = 'treadle-nvim', title = 'Treadle for Neovim', version = '0.2.0' },
  capabilities = {
    experimentalApi = true,
    optOutNotificationMethods = { 'turn/diff/updated' },
    treadle = {
      asides = true,
      buffers = true,
      cost = true,
      goals = true,
      grants = true,
      hooks = true,
      providers = true,
      review = true,
      saves = true,
      undo = true,
      worktrees = true,
    },
  },
}

local BUSY_ELSEWHERE = 'A turn or command of this thread is running in another editor or terminal. '
  .. 'Let it end or stop it there, or use :Treadle fork.'

---@type treadle.Connection? The latest, kept after its end for the sake of its log.
local connection
---@type table? The reply to `initialize`, for as long as that server runs.
local greeting

---@async
---@param method string
---@param params table
---@return table
local function exchange(method, params)
  local result, failure = async.wait(function(resume)
    assert(connection):request(method, params, resume)
  end)
  if failure then
    error(vim.endswith(failure, 'already has an active writer') and BUSY_ELSEWHERE or failure, 0)
  end
  return result
end

local start = async.shared(function()
  local command = assert(config.get().cmd)
  if vim.fn.executable(command[1]) == 0 then
    error(('The executable "%s" was not found. See :help treadle-install.'):format(command[1]), 0)
  end
  M.stop()
  buffers.watch()
  -- These two are loaded here because they lead to requests through this module.
  require('treadle.saves').watch()
  local router = require('treadle.router')
  connection = Connection.start(command, {
    notification = router.notification,
    request = router.request,
    exit = function(reason)
      greeting = nil
      router.exit(reason)
    end,
  })
  greeting = exchange('initialize', HANDSHAKE)
  connection:notify('initialized')
end)

--- Starts the server, unless it is running.
---@async
function M.start()
  if not greeting then
    start()
  end
end

--- The result of a request. Raises the server's message if it refuses.
---@async
---@param method string
---@param params? table
---@return table
function M.request(method, params)
  M.start()
  return exchange(method, params or {})
end

--- The `data` of every page of a list.
---@async
---@param method string
---@param params table
---@return table[]
function M.list(method, params)
  local all, cursor = {}, nil
  repeat
    local page = M.request(method, vim.tbl_extend('error', params, { cursor = cursor }))
    vim.list_extend(all, page.data)
    cursor = page.nextCursor
  until not cursor
  return all
end

--- Whether the running server has one of Treadle's extensions.
---@param extension string
---@return boolean
function M.has(extension)
  return vim.tbl_get(greeting or {}, 'treadle', extension) == true
end

function M.stop()
  if connection then
    connection:stop('The server was restarted')
  end
end

--- What the running server said of itself.
---@return table?
function M.greeting()
  return greeting
end

---@return string[]
function M.log()
  return connection and connection.log or {}
end

return M
