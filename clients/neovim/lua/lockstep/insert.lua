--- Carries Insert mode across a change to its buffer.
---
--- People stay in Insert mode for minutes, so changes cannot wait for its end. Neovim remembers
--- where the insert began as a bare line and column, and goes by that to decide what to save for
--- undo and where CTRL-W and CTRL-U stop. This module follows that place with an extmark.
local task = require('lockstep.task')

local api = vim.api

local M = {}

local namespace = api.nvim_create_namespace('lockstep.insert')
local start_mark = 1

--- Typeahead can be thrown away, by CTRL-C for one, and a step that is queued in it never runs.
local lost_keys_ms = 1000

local after_block, counted, last_tick = false, false, 0

---@type table<integer, fun()>
local steps = {}
local last_step = 0

--- Runs a step that `then_run` has queued.
---@param id integer
function M.run_step(id)
  local step = steps[id]
  steps[id] = nil
  if step then
    step()
  end
end

--- Types `keys` and then runs `step`, ahead of anything that the user has typed. Neither shows in
--- a macro that is being recorded, or in what `.` repeats.
---@param keys string
---@param step fun()
---@return integer id
local function then_run(keys, step)
  last_step = last_step + 1
  steps[last_step] = step
  local call = ("<Cmd>lua require('lockstep.insert').run_step(%d)<CR>"):format(last_step)
  api.nvim_feedkeys(vim.keycode(keys .. call), 'in', false)
  return last_step
end

---@return integer row From 0.
---@return integer column
local function cursor()
  local position = api.nvim_win_get_cursor(0)
  return position[1] - 1, position[2]
end

---@param row integer
---@param column integer
local function mark_start(row, column)
  api.nvim_buf_set_extmark(0, namespace, row, column, { id = start_mark, right_gravity = false })
end

--- The column at which the insert began, if that is on the cursor's line.
---@return integer?
local function start_column()
  local row, column = cursor()
  local mark = api.nvim_buf_get_extmark_by_id(0, namespace, start_mark, {})
  return mark[1] == row and math.min(mark[2], column) or nil
end

--- Whether <Esc> will repeat the insert, on the other lines of a block or for a count.
---@return boolean
function M.will_repeat()
  if vim.fn.state('o') ~= '' then
    return after_block
  end
  return counted
end

---@return boolean
function M.completing()
  return vim.fn.mode(1) ~= 'i' or vim.fn.state('a') ~= '' or vim.fn.pumvisible() == 1
end

--- Whether the completion menu only offers its items, and the user has not moved to one.
---@return boolean
function M.menu_is_unused()
  local menu = vim.fn.complete_info({ 'mode', 'selected' })
  local options = vim.o.completeopt
  local preselects = (options:find('noinsert') or options:find('preinsert')) ~= nil
    and not options:find('noselect')
  return menu.mode ~= 'ctrl_x' and menu.selected <= (preselects and 0 or -1)
end

--- Whether <Esc> may take back an indent, which it does only within the same undo step.
---@return boolean
function M.after_autoindent()
  local line = api.nvim_get_current_line()
  return line:find('^%s+$') ~= nil or line:find('%s$') ~= nil and start_column() == #line
end

--- Has CTRL-W and CTRL-U stop where the insert began, by putting back what they delete before it.
---@param key string
local function stop_at_start(key)
  local deletes = (key == '\23' or key == '\21') and vim.fn.mode() == 'i'
  local start = deletes and not vim.o.backspace:find('nostop') and start_column()
  local row, column = cursor()
  if not start or start == column then
    return
  end
  local before = api.nvim_get_current_line():sub(1, start)
  then_run('', function()
    local new_row, reached = cursor()
    if vim.fn.mode() == 'i' and new_row == row and reached < start then
      api.nvim_buf_set_text(0, row, reached, row, reached, { before:sub(reached + 1) })
      api.nvim_win_set_cursor(0, { row + 1, start })
      mark_start(row, start)
    end
  end)
end

---@param action fun()
local function carry_across(action)
  local start, _, column = start_column(), cursor()
  local typed = start and api.nvim_get_current_line():sub(start + 1, column)
  action()
  local row, new_column = cursor()
  if typed and vim.endswith(api.nvim_get_current_line():sub(1, new_column), typed) then
    mark_start(row, new_column - #typed)
  end
  -- Only CTRL-G u tells Neovim where the insert now begins and leaves `.` whole.
  local to_start = ('<Cmd>call cursor(0, %d)<CR>'):format((start_column() or 0) + 1)
  local back = ('<Cmd>call cursor(0, %d)<CR>'):format(new_column + 1)
  api.nvim_feedkeys(vim.keycode(to_start .. '<C-g>u' .. back), 'in', false)
  vim.on_key(stop_at_start, namespace)
end

--- Runs `action`, which changes the current buffer, in the middle of an insert. An open menu is
--- closed first, with no gap in which a plugin could open it again.
---@async
---@param action fun()
---@return boolean ran
function M.interrupt(action)
  if not M.completing() then
    carry_across(action)
    return true
  end
  local ran, failure = task.await(function(done)
    local suggests = vim.fn.exists('*preinserted') == 1 and vim.fn.preinserted() == 1
    local id = then_run(suggests and '<C-e>' or '<C-x><C-z>', function()
      if vim.fn.mode() ~= 'i' or M.completing() then
        return done(false)
      end
      done(pcall(carry_across, action))
    end)
    vim.defer_fn(function()
      steps[id] = nil
      done(false)
    end, lost_keys_ms)
  end)
  return failure and error(failure, 0) or ran
end

local function begin()
  if vim.bo.buftype == '' then
    mark_start(cursor())
    last_tick = vim.b.changedtick
  end
end

local group = api.nvim_create_augroup('lockstep.insert', {})

api.nvim_create_autocmd('ModeChanged', {
  group = group,
  callback = function(event)
    local old, new = event.match:match('^(.*):(.*)$')
    if old:find('^[vVsS\22\19]') or old:find('^no') then
      after_block = old:find('[\22\19]') ~= nil
    end
    if new == 'i' and not old:find('^[ic]') then
      counted = old == 'n' and vim.v.count > 1
      begin()
    elseif new:find('^n') then
      vim.on_key(nil, namespace)
    end
  end,
})

-- Moving the cursor, unlike typing, begins a new insert.
api.nvim_create_autocmd({ 'CursorMovedI', 'TextChangedI' }, {
  group = group,
  callback = function(event)
    if event.event == 'CursorMovedI' and vim.b.changedtick == last_tick then
      begin()
    end
    last_tick = vim.b.changedtick
  end,
})

return M
