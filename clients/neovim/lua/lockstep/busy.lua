--- Tells whether the user is in the middle of something that a change to a buffer would damage.
---
--- Neovim moves cursors and marks along with their text, but not the positions that an unfinished
--- command has remembered: where a selection, an operator or a completion began.
local insert = require('lockstep.insert')
local task = require('lockstep.task')

local api = vim.api

local M = {}

--- How long a change waits for a state that can last for ever, such as a menu that nobody uses.
local patience_ms = 2000

local retry_ms = 50

--- A request that waits in the editor is answered before the server stops listening.
M.answer_within_ms = 4000

---@class lockstep.Change
---@field buffer integer
---@field spans lockstep.Span[] The lines that it rewrites. A save has none.

---@class lockstep.Span
---@field first integer From 1.
---@field last number
---@field shifts boolean Whether it adds or removes lines.

--- Whether Neovim forbids all changes, as while an `<expr>` mapping waits for a key. No function
--- says so, but the lock is tested before a call's arguments are.
---@return boolean
function M.locked()
  local _, problem = pcall(api.nvim_buf_set_lines, -1, 0, 0, true, {})
  return tostring(problem):find('E565') ~= nil
end

--- `state()`, which means nothing in a script that runs with no main loop.
---@param flags string
local function in_state(flags)
  local scripted = vim.v.vim_did_enter == 0 or vim.list_contains(vim.v.argv, '-l')
  return not scripted and vim.fn.state(flags) ~= ''
end

--- Why no buffer at all may be changed now. A running command may hold positions in any of them.
---@return string?
function M.everywhere()
  local mode = vim.fn.mode(1)
  local at_rest = mode == 'n' and not in_state('o') or mode == 'i' and not insert.completing()
  if vim.fn.getcmdwintype() ~= '' then
    return 'the command-line window is open'
  elseif M.locked() or in_state('mx') or at_rest and in_state('S') then
    return 'a command is running'
  end
end

---@param change lockstep.Change
---@param first integer
---@param last integer
local function touches(change, first, last)
  return vim.iter(change.spans):any(function(span)
    return span.first <= last and first <= span.last
  end)
end

---@param change lockstep.Change
local function disturbs_selection(change)
  local one, other = vim.fn.line('v'), vim.fn.line('.')
  local first, last = math.min(one, other), math.max(one, other)
  return touches(change, first, last)
    or vim.iter(change.spans):any(function(span)
      return span.shifts and span.first <= last
    end)
end

--- A snippet is held by extmarks, which follow any change outside it.
---@param change lockstep.Change
local function disturbs_snippet(change)
  local namespace = vim.snippet.active() and api.nvim_get_namespaces()['nvim.snippet']
  local marks = namespace and api.nvim_buf_get_extmarks(0, namespace, 0, -1, { details = true })
  return vim.iter(marks or {}):any(function(mark)
    return touches(change, mark[2] + 1, (mark[4].end_row or mark[2]) + 1)
  end)
end

---@param overdue boolean
---@return string?
local function in_insert_mode(overdue)
  if insert.will_repeat() then
    return 'a block or counted insert is unfinished'
  elseif insert.completing() and not (overdue and insert.menu_is_unused()) then
    return 'the completion menu is open'
  elseif insert.after_autoindent() and not overdue then
    return 'a new line has just been opened'
  end
end

---@param change lockstep.Change
---@param overdue boolean
---@return string?
local function in_current_buffer(change, overdue)
  local mode = vim.fn.mode(1)
  if mode:find('^[isS]') and disturbs_snippet(change) then
    return 'a snippet is being filled in'
  elseif mode:find('^i') then
    return in_insert_mode(overdue)
  elseif mode:find('^R') then
    return 'Replace mode is on'
  elseif mode:find('^r') or mode:find('^c') and not vim.fn.getcmdtype():find('[:/?]') then
    return 'a prompt is waiting for an answer'
  elseif #change.spans == 0 then
    return nil
  elseif mode:find('^c') then
    return 'the command line is open'
  elseif mode:find('^[vVsS\22\19]') then
    return (disturbs_selection(change) or in_state('S')) and 'text is selected' or nil
  elseif mode ~= 'n' or in_state('o') then
    return 'a command is half typed'
  end
end

--- Why these changes must wait, in words for the user. Changes nothing.
---@param changes lockstep.Change[]
---@param waited_ms integer
---@return string?
function M.reason(changes, waited_ms)
  local reason = M.everywhere()
  for _, change in ipairs(changes) do
    if not reason and change.buffer == api.nvim_get_current_buf() then
      reason = in_current_buffer(change, waited_ms >= patience_ms)
    end
  end
  return reason
end

--- Runs `action`, which makes the changes, unless they must wait.
---@async
---@param changes lockstep.Change[]
---@param waited_ms integer
---@param action fun()
---@return string? reason Why it was not run.
function M.attempt(changes, waited_ms, action)
  local reason = M.reason(changes, waited_ms)
  if reason then
    return reason
  end
  local under_cursor = vim.iter(changes):any(function(change)
    return change.buffer == api.nvim_get_current_buf()
  end)
  if not (under_cursor and vim.fn.mode() == 'i') then
    action()
  elseif not insert.interrupt(action) then
    return 'the completion menu is open'
  end
end

--- Calls `attempt` until it gives no reason to wait, or `limit_ms` have passed.
---@async
---@param limit_ms number
---@param attempt async fun(waited_ms: integer): string?
function M.retry(limit_ms, attempt)
  local began = vim.uv.now()
  while attempt(vim.uv.now() - began) and vim.uv.now() - began < limit_ms do
    task.await(function(done)
      vim.defer_fn(done, retry_ms)
    end)
  end
end

return M
