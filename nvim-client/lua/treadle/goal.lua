-- `:Treadle goal`: showing and changing the objective for which the server starts turns by itself.

local M = {}

local STATES = {
  active = 'Goal',
  paused = 'Goal paused',
  blocked = 'Goal blocked',
  usageLimited = 'Goal out of quota',
  budgetLimited = 'Goal out of budget',
  complete = 'Goal met',
}
M.VERBS = { 'pause', 'resume', 'clear', 'budget' }
local STATUS_FOR = { pause = 'paused', resume = 'active' }

--- The goal in a reply or a notification. After Stop an active one is `waiting`.
---@param news table
---@return table?
local function goal_of(news)
  return news.goal and vim.tbl_extend('keep', news.goal, news.treadle or {})
end

--- Whether the server will start the goal's next turn by itself.
---@param chat treadle.Chat
---@return boolean
function M.is_pursued(chat)
  local goal = chat.goal or {}
  return goal.status == 'active' and not goal.waiting and chat.loaded and not chat:is_planning()
end

---@param chat treadle.Chat
---@return string
local function state_of(chat)
  local waits = chat.goal.status == 'active' and not M.is_pursued(chat)
  return waits and 'Goal waiting' or STATES[chat.goal.status]
end

---@param chat treadle.Chat
---@return string
local function describe(chat)
  local goal = assert(chat.goal)
  local budget = goal.tokenBudget and (' of %d'):format(goal.tokenBudget) or ''
  return ('%s: %s (%d%s tokens)'):format(state_of(chat), goal.objective, goal.tokensUsed, budget)
end

--- For the window bar, which has no room for a goal that is over.
---@param chat treadle.Chat
---@return string?
function M.state(chat)
  return chat.goal and chat.goal.status ~= 'complete' and state_of(chat) or nil
end

--- Takes the goal as the server now has it, and shows it unless only its counts have moved.
---@param chat treadle.Chat
---@param news table
function M.take(chat, news)
  local before, goal = chat.goal or {}, goal_of(news)
  chat.goal = goal
  chat:status_changed()
  if not goal then
    if next(before) then
      chat:notice('The goal is cleared.')
    end
  elseif
    goal.status ~= before.status
    or goal.waiting ~= before.waiting
    or goal.objective ~= before.objective
    or goal.tokenBudget ~= before.tokenBudget
  then
    chat:notice(describe(chat))
  end
end

---@async
---@param chat treadle.Chat
---@param text? string `pause`, `resume`, `clear`, `budget` with a number or `none`, or an objective.
function M.run(chat, text)
  local is_budget = text == 'budget' or (text or ''):match('^budget%s+%S+$')
  if text and is_budget and not (text:match('%s%d+$') or text:match('%snone$')) then
    error('A budget is a number of tokens, or none.', 0)
  end
  local goal = goal_of(chat:request('thread/goal/get'))
  if not text then
    chat.goal = goal
    chat:notice(goal and describe(chat) or 'There is no goal. Set one with `/goal OBJECTIVE`.')
  elseif text == 'clear' then
    chat:request('thread/goal/clear')
  elseif STATUS_FOR[text] then
    chat:request('thread/goal/set', { status = STATUS_FOR[text] })
  elseif is_budget then
    chat:request('thread/goal/set', { tokenBudget = tonumber(text:match('%d+') or '') or vim.NIL })
  else
    -- An unfinished goal is edited, and keeps its budget. After one that was met, counts start anew.
    if goal and goal.status == 'complete' then
      chat:request('thread/goal/clear')
    end
    chat:request('thread/goal/set', { objective = text, status = 'active' })
  end
end

return M
