-- Tasks: coroutines that wait for the server or the user while the editor goes on.
--
-- A task that raises a string shows it to the user, so `error(message, 0)` is how one refuses.

local text = require('treadle.text')

local M = {}

local PREFIX = 'Treadle: '

--- Turns 'showmode' off until Insert mode ends. "-- INSERT --" would at once replace a message.
local function free_message_line()
  if vim.o.showmode and vim.fn.mode():find('[iR]') then
    vim.o.showmode = false
    vim.api.nvim_create_autocmd('ModeChanged', {
      pattern = '*:n*',
      once = true,
      command = 'set showmode',
    })
  end
end

---@param message string
---@param level? 'INFO'|'WARN'|'ERROR'
function M.notify(message, level)
  -- Inside a command, a message at the ERROR level would be raised again with a traceback.
  vim.schedule(function()
    free_message_line()
    vim.notify(PREFIX .. message, vim.log.levels[level or 'INFO'])
  end)
end

--- Like `notify`, for news that the user did not ask for. It is cut to one line, since a longer
--- message would stop the editor at a hit-enter prompt.
---@param message string
---@param level? 'INFO'|'WARN'|'ERROR'
function M.alert(message, level)
  M.notify(text.label(message, math.max(vim.v.echospace - #PREFIX - 1, 20)), level)
end

--- Runs `task` until it first waits. `finally` then gets the failure, if any, in the user's place.
---@param task async fun()
---@param finally? fun(failure?: string)
function M.run(task, finally)
  local thread = coroutine.create(task)
  local function step(...)
    local ok, outcome = coroutine.resume(thread, ...)
    if coroutine.status(thread) ~= 'dead' then
      return outcome(step)
    end
    local failure = not ok and tostring(outcome) or nil
    if finally then
      finally(failure)
    elseif failure then
      M.notify(failure, 'ERROR')
    end
  end
  step()
end

--- Like `run`, for a task that the user did not ask for. Its failure is told as by `alert`.
---@param task async fun()
function M.run_in_background(task)
  M.run(task, function(failure)
    if failure then
      M.alert(failure, 'ERROR')
    end
  end)
end

--- Stops the editor until `task` ends, for at most `limit_ms`. It is for callers that Neovim does
--- not let answer later.
---@generic T
---@param limit_ms integer
---@param task async fun(): T
---@return T? result
---@return string? failure
function M.block(limit_ms, task)
  local result, failure, done = nil, 'The server did not answer.', false
  M.run(function()
    result = task()
  end, function(cause)
    failure, done = cause, true
  end)
  vim.wait(limit_ms, function()
    return done
  end, 5)
  return result, failure
end

--- Waits until `start` calls its argument, and returns what that was given.
---@async
---@param start fun(resume: fun(...))
---@return any ...
function M.wait(start)
  return coroutine.yield(start)
end

---@async
---@param duration_ms integer
function M.sleep(duration_ms)
  M.wait(function(resume)
    vim.defer_fn(resume, duration_ms)
  end)
end

--- Returns a function that runs `task`, or if it is running already, waits for that run.
---@param task async fun()
---@return async fun()
function M.shared(task)
  local waiting = {}
  local function finish(failure)
    local resumes = waiting
    waiting = {}
    for _, resume in ipairs(resumes) do
      resume(failure)
    end
  end
  return function()
    local failure = M.wait(function(resume)
      waiting[#waiting + 1] = resume
      if #waiting == 1 then
        M.run(task, finish)
      end
    end)
    if failure then
      error(failure, 0)
    end
  end
end

--- Returns once Insert mode has ended. Until then Neovim would not compute a diff's folds.
---@async
function M.leave_insert_mode()
  if vim.fn.mode() == 'i' then
    M.wait(function(resume)
      vim.api.nvim_create_autocmd(
        'InsertLeave',
        { once = true, callback = vim.schedule_wrap(resume) }
      )
      vim.cmd.stopinsert()
    end)
  end
end

--- Shows a dialog. CTRL-C in Neovim's own dialogs raises, and counts here as dismissing it.
---@async
---@param show fun(done: fun(answer: any))
local function dialog(show)
  return M.wait(vim.schedule_wrap(function(resume)
    local answered = false
    local function done(answer)
      if not answered then
        answered = true
        vim.schedule(function()
          -- Clears the built-in dialog, which would otherwise end in a hit-enter prompt.
          vim.cmd.redraw()
          resume(answer)
        end)
      end
    end
    vim.cmd.redraw()
    local ok, failure = pcall(show, done)
    if not ok then
      done(nil)
      if not tostring(failure):find('Keyboard interrupt') then
        M.notify(tostring(failure), 'ERROR')
      end
    end
  end))
end

---@class treadle.Choice
---@field label string
---@field value any

--- The value of the choice that the user picks, or nil if they dismiss the picker.
---@async
---@param prompt string
---@param choices treadle.Choice[]
---@return any
function M.select(prompt, choices)
  local function format_item(choice)
    return choice.label
  end
  local choice = dialog(function(done)
    vim.ui.select(choices, { prompt = prompt, kind = 'treadle', format_item = format_item }, done)
  end)
  return choice and choice.value
end

--- Asks before something that matters. The first choice, which a stray key would pick, is no.
---@async
---@param prompt string
---@param yes string
---@return boolean
function M.confirm(prompt, yes)
  return M.select(prompt, { { label = 'Cancel', value = false }, { label = yes, value = true } })
    or false
end

---@async
---@param prompt string
---@param default? string
---@return string?
function M.input(prompt, default)
  return dialog(function(done)
    vim.ui.input({ prompt = prompt .. ' ', default = default }, done)
  end)
end

--- Like `input`, but `vim.ui` would show the text and keep it in the history.
---@async
---@param prompt string
---@return string?
function M.secret(prompt)
  return dialog(function(done)
    local secret = vim.fn.inputsecret(prompt .. ' ')
    done(secret ~= '' and secret or nil)
  end)
end

return M
