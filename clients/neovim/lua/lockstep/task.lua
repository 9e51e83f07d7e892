--- Coroutines, so that a conversation with the server reads from top to bottom.
local text = require('lockstep.text')

local M = {}

---@class lockstep.Failure
---@field message string
---@field code? integer

--- A message that is too long brings the hit-enter prompt, which would swallow a typed space. So
--- in Insert mode it is cut, and a warning or error is given whole afterwards.
---@param message string
---@param level? integer
function M.notify(message, level)
  local whole, room = 'Lockstep: ' .. message, vim.v.echospace
  level = level or vim.log.levels.INFO
  local typing = vim.fn.mode():find('^[iR]') and #vim.api.nvim_list_uis() > 0
  if not typing or #whole <= room and not whole:find('\n') then
    return vim.notify(whole, level)
  end
  vim.notify(text.one_line(whole, room - 1), level)
  if level > vim.log.levels.INFO then
    vim.api.nvim_create_autocmd('InsertLeave', {
      once = true,
      callback = vim.schedule_wrap(function()
        vim.notify(whole, level)
      end),
    })
  end
end

--- Ends the running task with a message for the user.
---@param message string
---@return any never
function M.fail(message)
  error({ message = message })
end

---@type table<thread, fun(message: string)>
local failure_handlers = setmetatable({}, { __mode = 'k' })

---@param thread thread
local function resume(thread, ...)
  local ok, failure = coroutine.resume(thread, ...)
  if ok then
    return
  end
  local message = type(failure) == 'table' and failure.message or debug.traceback(thread, failure)
  if failure_handlers[thread] then
    failure_handlers[thread](message)
  else
    M.notify(message, vim.log.levels.ERROR)
  end
end

---@param body fun()
---@param on_failure? fun(message: string) By default the user is notified.
function M.run(body, on_failure)
  local thread = coroutine.create(body)
  failure_handlers[thread] = on_failure
  resume(thread)
end

--- Waits until `start` calls its argument, and returns what it was first called with.
---@param start fun(done: fun(...))
---@return any ...
function M.await(start)
  local thread, finished = assert(coroutine.running(), 'not inside a task'), false
  start(vim.schedule_wrap(function(...)
    if not finished then
      finished = true
      resume(thread, ...)
    end
  end))
  return coroutine.yield()
end

--- `vim.ui.select`, awaited.
---@generic T
---@param items T[]
---@param prompt string
---@param format_item? fun(item: T): string
---@return T?
function M.select(items, prompt, format_item)
  return (M.await(function(done)
    vim.ui.select(items, { prompt = prompt, format_item = format_item, kind = 'lockstep' }, done)
  end))
end

--- A function that runs `action` after `delay` ms, once for all the calls made meanwhile.
---@param delay integer
---@param action fun()
---@return fun()
function M.throttled(delay, action)
  local waiting = false
  return function()
    if not waiting then
      waiting = true
      vim.defer_fn(function()
        waiting = false
        action()
      end, delay)
    end
  end
end

return M
