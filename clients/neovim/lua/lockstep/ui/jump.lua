--- Opens a file that the chat names. Neovim's own `gf` would open it in the chat's window.
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

local M = {}

--- The file name at or after the cursor, and the line number that follows it, as in `a.c:12`;
--- or the target of the link that the cursor is on.
---@return string name
---@return integer? line
local function place_at_cursor()
  local name, column = vim.fn.expand('<cfile>'), vim.fn.col('.')
  for first, target, after in api.nvim_get_current_line():gmatch('()%b[]%(([^%s()]+)%)()') do
    if first <= column and column < after then
      local path, line = target:gsub('^file://', ''):match('^(.-)[#:]L?(%d+)')
      return vim.uri_decode(path or (target:gsub('^file://', ''))), tonumber(line)
    end
  end
  local from = math.max(1, column - #name)
  local rest = api.nvim_get_current_line():match(vim.pesc(name) .. '(.*)', from) or ''
  local linked, line = name:match('^(.+)#L(%d+)')
  return linked or (name:gsub('[.,]$', '')), tonumber(line or rest:match('^[:(](%d+)'))
end

--- A window that shows the buffer, else the current, last used or first one that shows a file.
---@param buffer integer
---@return integer?
local function window_for(buffer)
  local last_used = vim.fn.win_getid(vim.fn.winnr('#'))
  local candidates = { vim.fn.bufwinid(buffer), api.nvim_get_current_win(), last_used }
  return vim.iter(vim.list_extend(candidates, api.nvim_tabpage_list_wins(0))):find(function(window)
    return window > 0
      and api.nvim_win_get_config(window).relative == ''
      and vim.bo[api.nvim_win_get_buf(window)].buftype == ''
      and not vim.wo[window].winfixbuf
  end)
end

---@param buffer integer
---@param line? integer
function M.to_buffer(buffer, line)
  local window = window_for(buffer)
  if window then
    api.nvim_set_current_win(window)
  else
    vim.cmd('topleft vnew | setlocal bufhidden=wipe')
  end
  vim.bo[buffer].buflisted = true
  vim.cmd('hide buffer ' .. buffer)
  if line then
    vim.cmd(('normal! %dGzv'):format(math.max(1, math.min(line, vim.fn.line('$')))))
  end
end

---@param root string Where a relative name starts.
function M.to_file_at_cursor(root)
  local name, line = place_at_cursor()
  local path = vim.startswith(name, '/') and name or vim.fs.joinpath(root, name)
  if vim.fn.filereadable(path) == 0 and vim.fn.bufloaded(path) == 0 then
    task.fail(('There is no file "%s" in this project.'):format(text.one_line(name)))
  end
  M.to_buffer(vim.fn.bufadd(path), line)
end

return M
