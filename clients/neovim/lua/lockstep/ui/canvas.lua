--- Highlighted lines on their way to a buffer. Whatever is put here is only ever text.
local text = require('lockstep.text')

local api = vim.api

local namespace = api.nvim_create_namespace('lockstep')

for name, target in pairs({
  Added = 'Added',
  Code = 'CursorLine',
  Command = 'Statement',
  Error = 'DiagnosticError',
  Info = 'DiagnosticInfo',
  Key = 'Special',
  Muted = 'Comment',
  Ok = 'DiagnosticOk',
  Path = 'Directory',
  Prompt = 'CursorLine',
  Removed = 'Removed',
  Title = 'Title',
  Warning = 'DiagnosticWarn',
}) do
  api.nvim_set_hl(0, 'Lockstep' .. name, { link = target, default = true })
end

---@alias lockstep.Chunk {[1]: string, [2]: string?} Text and its highlight group.

---@class lockstep.Canvas
---@field lines string[]
---@field width integer The columns there is room for, where a line may be cut short.
---@field private marks {[1]: integer, [2]: integer, [3]: vim.api.keyset.set_extmark}[]
local Canvas = {}
Canvas.__index = Canvas

---@param width? integer
---@return lockstep.Canvas
function Canvas.new(width)
  return setmetatable({ lines = {}, marks = {}, width = width or vim.o.columns }, Canvas)
end

---@param row integer From 0.
---@param column integer
---@param options vim.api.keyset.set_extmark
function Canvas:mark(row, column, options)
  table.insert(self.marks, { row, column, options })
end

---@param ... lockstep.Chunk
function Canvas:line(...)
  local line = ''
  for _, chunk in ipairs({ ... }) do
    local piece = chunk[1]:gsub('\n', '␊')
    if chunk[2] then
      self:mark(#self.lines, #line, { end_col = #line + #piece, hl_group = chunk[2] })
    end
    line = line .. piece
  end
  table.insert(self.lines, line)
end

---@param content string
---@param group? string
---@param prefix? lockstep.Chunk Put before each line.
function Canvas:paragraph(content, group, prefix)
  for _, line in ipairs(text.lines(content)) do
    self:line(prefix or { '' }, { line, group })
  end
end

local diff_groups = { ['+'] = 'LockstepAdded', ['-'] = 'LockstepRemoved', ['@'] = 'LockstepMuted' }

---@param diff string Unified.
---@param indent? string
function Canvas:diff(diff, indent)
  local in_hunk = not diff:find('^diff ') and not diff:find('^%-%-%- ')
  for _, line in ipairs(text.lines(diff)) do
    in_hunk = (in_hunk or line:find('^@@') ~= nil) and not line:find('^diff ')
    self:line({ indent or '' }, { line, diff_groups[in_hunk and line:sub(1, 1) or '@'] })
  end
end

--- Gives the lines from `first` on a background.
---@param first integer From 0.
---@param group string
function Canvas:shade(first, group)
  for row = first, #self.lines - 1 do
    self:mark(row, 0, { line_hl_group = group })
  end
end

--- Replaces a buffer's lines from `first` up to `last`, leaving those that start alike in place.
---@param buffer integer
---@param first? integer
---@param last? integer
function Canvas:draw(buffer, first, last)
  first, last = first or 0, last or api.nvim_buf_line_count(buffer)
  local old, same = api.nvim_buf_get_lines(buffer, first, last, true), 0
  while old[same + 1] and old[same + 1] == self.lines[same + 1] do
    same = same + 1
  end
  if last > first then
    api.nvim_buf_clear_namespace(buffer, namespace, first, last)
  end
  vim.bo[buffer].modifiable = true
  api.nvim_buf_set_lines(buffer, first + same, last, true, vim.list_slice(self.lines, same + 1))
  vim.bo[buffer].modifiable = false
  for _, mark in ipairs(self.marks) do
    local options = vim.tbl_extend('error', mark[3], { strict = false })
    api.nvim_buf_set_extmark(buffer, namespace, first + mark[1], mark[2], options)
  end
end

--- Chunks as a 'winbar', with no `%` of theirs taken for an item.
---@param chunks lockstep.Chunk[]
---@param separator? string
---@return string
function Canvas.bar(chunks, separator)
  local items = vim.tbl_map(function(chunk)
    local escaped = text.one_line(chunk[1]):gsub('%%', '%%%%')
    return ('%%#%s#%s%%*'):format(chunk[2] or 'WinBar', escaped)
  end, chunks)
  return table.concat(items, separator or ' %#LockstepMuted#·%* ')
end

return Canvas
