--- The plugin's own buffers and floating windows.
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

local M = {}

--- A buffer that is no file, and whose text can set no option.
---@param project lockstep.Project
---@param name string
---@param bufhidden 'hide'|'wipe'
---@return integer
function M.scratch(project, name, bufhidden)
  local buffer = api.nvim_create_buf(false, true)
  api.nvim_buf_set_name(buffer, ('lockstep://%d/%s'):format(buffer, name))
  vim.b[buffer].lockstep_root = project.root
  vim.bo[buffer].modeline, vim.bo[buffer].bufhidden = false, bufhidden
  return buffer
end

--- Maps a key to a task.
---@param buffer integer
---@param key string
---@param description string
---@param action fun()
---@param modes? string|string[]
function M.map(buffer, key, description, action, modes)
  vim.keymap.set(modes or 'n', key, function()
    task.run(action)
  end, { buffer = buffer, nowait = true, desc = 'Lockstep: ' .. description })
end

--- Sets options for this window's present buffer only, so that none is inherited by a file.
---@param window integer
---@param options table<string, any>
function M.set(window, options)
  for name, value in pairs(options) do
    api.nvim_set_option_value(name, value, { win = window, scope = 'local' })
  end
end

--- The options of a window that shows prose rather than a file.
M.plain = {
  breakindent = true,
  colorcolumn = '',
  cursorbind = false,
  cursorline = false,
  diff = false,
  fillchars = 'eob: ',
  foldcolumn = '0',
  foldenable = false,
  linebreak = true,
  list = false,
  number = false,
  relativenumber = false,
  scrollbind = false,
  signcolumn = 'no',
  spell = false,
  statuscolumn = ' ',
  wrap = true,
}

--- Opens and enters a floating window that `q`, <Esc> or leaving it closes.
---@param project lockstep.Project
---@param canvas lockstep.Canvas
---@param title string
---@param keys string A reminder of them, for the lower border.
---@param subject? string Follows the title.
---@return integer buffer
---@return fun() close
function M.float(project, canvas, title, keys, subject)
  local buffer = M.scratch(project, title:lower(), 'wipe')
  canvas:draw(buffer)
  local width = math.max(1, math.min(vim.o.columns - 4, 100))
  local placement = {
    relative = 'editor',
    row = 0,
    col = math.floor((vim.o.columns - width) / 2) - 1,
    width = width,
    height = 1,
  }
  local window = api.nvim_open_win(
    buffer,
    true,
    vim.tbl_extend('error', placement, {
      style = 'minimal',
      border = 'rounded',
      title = (' %s '):format(text.one_line(title .. (subject and ': ' .. subject or ''))),
      footer = (' %s '):format(keys),
    })
  )
  M.set(window, M.plain)
  M.set(window, { conceallevel = 0, winbar = '' })
  local needed = api.nvim_win_text_height(window, {}).all
  placement.height = math.max(1, math.min(needed, vim.o.lines - 6))
  placement.row = math.floor((vim.o.lines - placement.height) / 2) - 2
  if needed > placement.height then
    placement.footer = (' ↓ %d more lines · %s '):format(needed - placement.height, keys)
  end
  api.nvim_win_set_config(window, placement)
  vim.bo[buffer].filetype = 'lockstep-dialog'
  vim.cmd.stopinsert()

  local function close()
    if api.nvim_win_is_valid(window) then
      api.nvim_win_close(window, true)
    end
  end
  M.map(buffer, 'q', 'close', close)
  M.map(buffer, '<Esc>', 'close', close)
  api.nvim_create_autocmd('WinLeave', { buffer = buffer, callback = vim.schedule_wrap(close) })
  return buffer, close
end

--- Calls `callback` whenever the project has changed, for as long as `buffer` is loaded.
---@param project lockstep.Project
---@param buffer integer
---@param callback fun()
function M.watch(project, buffer, callback)
  api.nvim_create_autocmd('User', {
    pattern = 'LockstepChanged',
    callback = function(event)
      if not api.nvim_buf_is_loaded(buffer) then
        return true
      elseif event.data.root == project.root then
        callback()
      end
    end,
  })
end

return M
