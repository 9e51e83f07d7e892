--- What can go with a prompt: files, selections, the quickfix list and terminal output.
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

local namespace = api.nvim_create_namespace('lockstep.attachments')

--- The server takes 256 KiB of text and drops the end, which in a terminal matters most.
local max_terminal_lines, max_terminal_bytes = 1000, 200 * 1024

local M = {}

---@class lockstep.Attachment
---@field name string
---@field item table An item of `session/prompt`'s `context`.
---@field buffer? integer A file's, which may be renamed before the prompt is sent.
---@field mark? integer An extmark, so that the selection follows later edits.

---@param name string
---@param lines string[]
---@return lockstep.Attachment
local function of_lines(name, lines)
  return { name = name, item = { name = name, text = text.valid(table.concat(lines, '\n')) } }
end

---@param buffer integer
---@param first? integer From 1.
---@param last? integer
---@return lockstep.Attachment
local function of_terminal(buffer, first, last)
  local all = api.nvim_buf_get_lines(buffer, (first or 1) - 1, last or -1, true)
  while all[#all] == '' do
    table.remove(all)
  end
  local from, bytes = #all + 1, 0
  while from > math.max(1, #all + 1 - max_terminal_lines) and bytes < max_terminal_bytes do
    from = from - 1
    bytes = bytes + #all[from] + 1
  end
  local lines = vim.list_slice(all, from)
  if from > 1 then
    table.insert(lines, 1, ('[%s left out]'):format(text.count(from - 1, 'earlier line')))
  end
  return of_lines('terminal', lines)
end

--- The terminal that is in view, else the one that was used last.
---@return lockstep.Attachment
function M.terminal()
  local best, best_time
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    local time = info.lastused + (vim.fn.bufwinid(info.bufnr) ~= -1 and os.time() or 0)
    if vim.bo[info.bufnr].buftype == 'terminal' and (not best or time >= best_time) then
      best, best_time = info.bufnr, time
    end
  end
  return of_terminal(best or task.fail('No terminal is open.'))
end

local entry_types = { E = 'error: ', W = 'warning: ', I = 'info: ', N = 'note: ' }

--- A quickfix or location list, as a compiler would print it.
---@param root string
---@param name 'quickfix'|'loclist'
---@param first? integer From 1.
---@param last? integer
---@return lockstep.Attachment
function M.list(root, name, first, last)
  local entries = name == 'quickfix' and vim.fn.getqflist() or vim.fn.getloclist(0)
  if #entries == 0 then
    task.fail(('The %s list is empty.'):format(name == 'quickfix' and name or 'location'))
  end
  local lines = vim.tbl_map(function(entry)
    local path, place = entry.bufnr > 0 and api.nvim_buf_get_name(entry.bufnr), {}
    place[1] = path and (vim.fs.relpath(root, path) or path) or nil
    place[#place + 1] = entry.lnum > 0 and entry.lnum or nil
    place[#place + 1] = entry.col > 0 and entry.col or nil
    local message = (entry_types[entry.type:upper()] or '') .. entry.text
    return #place > 0 and table.concat(place, ':') .. ': ' .. vim.trim(message) or message
  end, vim.list_slice(entries, first, last))
  return of_lines(name, lines)
end

--- The current file, terminal or quickfix window, or the lines of it that a command was given.
---@param root string
---@param invocation lockstep.Invocation
---@return lockstep.Attachment?
function M.here(root, invocation)
  local buffer, path = api.nvim_get_current_buf(), api.nvim_buf_get_name(0)
  local first, last
  if invocation.range > 0 then
    first, last = invocation.line1, invocation.line2
  end
  if vim.bo.buftype == 'terminal' then
    return of_terminal(buffer, first, last)
  elseif vim.bo.buftype == 'quickfix' then
    return M.list(root, vim.fn.win_gettype() == 'loclist' and 'loclist' or 'quickfix', first, last)
  elseif vim.bo.buftype ~= '' or not vim.startswith(path, '/') then
    return nil
  end
  local item = { uri = vim.uri_from_fname(path) }
  local attachment = { buffer = buffer, item = item, name = vim.fs.basename(path) }
  if first then
    attachment.name = ('%s:%d-%d'):format(attachment.name, first, last)
    attachment.mark = api.nvim_buf_set_extmark(buffer, namespace, first - 1, 0, {
      end_row = last - 1,
      end_col = #vim.fn.getline(last),
      right_gravity = false,
      end_right_gravity = true,
    })
  end
  return attachment
end

---@param attachment lockstep.Attachment
---@return table
local function item_of(attachment)
  local buffer = attachment.buffer
  if not (buffer and api.nvim_buf_is_loaded(buffer)) then
    return attachment.item
  end
  local item = { uri = vim.uri_from_bufnr(buffer) }
  local mark = attachment.mark
    and api.nvim_buf_get_extmark_by_id(buffer, namespace, attachment.mark, { details = true })
  if mark and mark[3] then
    item.range = {
      start = { line = mark[1], character = 0 },
      ['end'] = { line = mark[3].end_row + 1, character = 0 },
    }
  end
  return item
end

--- The `context` of `session/prompt`.
---@param attachments lockstep.Attachment[]
---@return table[]
function M.items(attachments)
  return vim.tbl_map(item_of, attachments)
end

--- The reverse of `items`.
---@param items table[]
---@return lockstep.Attachment[]
function M.from_items(items)
  local attachments = {}
  for _, item in ipairs(items) do
    local name = item.name or item.uri and vim.uri_decode(vim.fs.basename(item.uri)) or 'image'
    if item.range then
      name = ('%s:%d-%d'):format(name, item.range.start.line + 1, item.range['end'].line)
    end
    table.insert(attachments, { name = name, item = item })
  end
  return attachments
end

return M
