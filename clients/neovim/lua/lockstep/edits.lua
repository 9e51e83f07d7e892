--- Applies text edits to a buffer as one undo step, touching no more than what differs.
local text = require('lockstep.text')

local api = vim.api
local diff = vim.text.diff or vim.diff ---@diagnostic disable-line: deprecated

local M = {}

--- The document's text after `edits`, whose positions count bytes.
---@param document lockstep.Document
---@param edits lsp.TextEdit[]
---@return string
local function edited_text(document, edits)
  local whole, starts = document:text(), { 0 }
  for index, line in ipairs(document.lines) do
    starts[index + 1] = starts[index] + #line + #document.ending
  end
  local function offset(position)
    return math.min(#whole, (starts[position.line + 1] or #whole) + position.character)
  end
  local spans = {}
  for index, edit in ipairs(edits) do
    local first, last = offset(edit.range.start), offset(edit.range['end'])
    spans[index] = { first = first, last = last, text = edit.newText, order = index }
  end
  table.sort(spans, function(left, right)
    return left.first < right.first or (left.first == right.first and left.order < right.order)
  end)
  local pieces, done = {}, 0
  for _, span in ipairs(spans) do
    assert(done <= span.first and span.first <= span.last, 'the edits overlap')
    pieces[#pieces + 1] = whole:sub(done + 1, span.first) .. span.text
    done = span.last
  end
  return table.concat(pieces) .. whole:sub(done + 1)
end

--- Replaces lines from `row` on, leaving their shared ends, and the cursors there, alone.
---@param buffer integer
---@param row integer
---@param old string[]
---@param new string[]
local function replace(buffer, row, old, new)
  if #old == 0 or #new == 0 then
    return api.nvim_buf_set_lines(buffer, row, row + #old, true, new)
  end
  local before, after = table.concat(old, '\n'), table.concat(new, '\n')
  local head, tail = text.shared_ends(before, after)
  local function position(offset)
    local line = 1
    while offset > #old[line] do
      offset, line = offset - #old[line] - 1, line + 1
    end
    local raw = api.nvim_buf_get_lines(buffer, row + line - 1, row + line, true)[1]
    return row + line - 1, text.raw_column(raw, offset)
  end
  local first_row, first_column = position(head)
  local last_row, last_column = position(#before - tail)
  local inserted = vim.split(after:sub(head + 1, #after - tail), '\n', { plain = true })
  api.nvim_buf_set_text(buffer, first_row, first_column, last_row, last_column, inserted)
end

---@param old string[]
---@param new string[]
---@return integer[][] hunks The first line and the count of each, in `old` and then in `new`.
local function hunks_between(old, new)
  local before, after = table.concat(old, '\n') .. '\n', table.concat(new, '\n') .. '\n'
  return diff(before, after, { result_type = 'indices' }) --[[@as integer[][] ]]
end

--- `U` writes a saved line back by its number, which may now be another line's. Neovim saves a line
--- anew when it differs from the last one changed, hence an empty change to two lines.
---@param buffer integer
---@param row integer
local function forget_line_undo(buffer, row)
  local last = api.nvim_buf_line_count(buffer) - 1
  row = math.min(row, last)
  for _, touched in ipairs({ row > 0 and row - 1 or math.min(1, last), row }) do
    api.nvim_buf_set_text(buffer, touched, 0, touched, 0, {})
  end
end

---@param buffer integer
---@param old string[]
---@param new string[]
local function rewrite(buffer, old, new)
  local hunks, shifted = hunks_between(old, new), nil
  for index = #hunks, 1, -1 do
    local old_first, old_count, new_first, new_count = unpack(hunks[index])
    local row = old_count == 0 and old_first or old_first - 1
    if old_count == new_count then
      for line = old_count - 1, 0, -1 do
        replace(buffer, row + line, { old[old_first + line] }, { new[new_first + line] })
      end
    else
      local removed = vim.list_slice(old, old_first, old_first + old_count - 1)
      replace(buffer, row, removed, vim.list_slice(new, new_first, new_first + new_count - 1))
      shifted = row
    end
  end
  if shifted then
    forget_line_undo(buffer, shifted)
  end
end

--- Setting 'undolevels' closes the open undo step, even in Insert mode.
---@param buffer integer
local function end_undo_step(buffer)
  api.nvim_buf_call(buffer, function()
    vim.cmd('noautocmd let &l:undolevels = &l:undolevels')
  end)
end

--- Works out the edits without making them, so that several documents change together or not at
--- all. The result makes them.
---@param document lockstep.Document
---@param edits lsp.TextEdit[]
---@return fun()
function M.prepare(document, edits)
  local buffer, wanted = document.buffer, edited_text(document, edits)
  if document.ending ~= '\n' then
    wanted = wanted:gsub(document.ending, '\n')
  end
  local terminated = vim.endswith(wanted, '\n')
  local lines = vim.split(terminated and wanted:sub(1, -2) or wanted, '\n', { plain = true })
  return function()
    end_undo_step(buffer)
    if wanted == '' then
      api.nvim_buf_set_lines(buffer, 0, -1, true, {})
    elseif document:text() == '' then
      api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
    else
      rewrite(buffer, document.lines, lines)
    end
    if wanted ~= '' and vim.bo[buffer].endofline ~= terminated then
      vim.bo[buffer].endofline, vim.bo[buffer].modified = terminated, true
    end
    end_undo_step(buffer)
  end
end

--- The lines that `edits` rewrite.
---@param edits lsp.TextEdit[]
---@return lockstep.Span[]
function M.spans(edits)
  return vim.tbl_map(function(edit)
    local first, last = edit.range.start.line + 1, edit.range['end'].line + 1
    local _, breaks = (edit.newText:gsub('\r\n?', '\n')):gsub('\n', '')
    return { first = first, last = last, shifts = breaks ~= last - first }
  end, edits)
end

--- For a change that Neovim cannot follow, such as a reload. The result puts each window's cursor
--- back on the text that it is on now.
---@param buffer integer
---@return fun()
function M.hold_cursors(buffer)
  local old, views = api.nvim_buf_get_lines(buffer, 0, -1, true), {}
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    views[window] = api.nvim_win_call(window, vim.fn.winsaveview)
  end
  return function()
    local hunks = next(views) and hunks_between(old, api.nvim_buf_get_lines(buffer, 0, -1, true))
    for window, view in pairs(views) do
      local shift = 0
      for _, hunk in ipairs(hunks or {}) do
        if hunk[1] + math.max(hunk[2], 1) <= view.lnum then
          shift = shift + hunk[4] - hunk[2]
        end
      end
      view.lnum, view.topline = view.lnum + shift, math.max(1, view.topline + shift)
      pcall(api.nvim_win_call, window, function() -- An autocommand may have closed it.
        vim.fn.winrestview(view)
      end)
    end
  end
end

return M
