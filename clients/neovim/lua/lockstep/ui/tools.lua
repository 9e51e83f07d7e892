--- How a tool call looks in the chat: one line, with its output or diff beneath.
local text = require('lockstep.text')

local M = {}

local folded_lines = 6
local gutter = { '  │ ', 'LockstepMuted' }

--- Keeps an indented line of a folded call from wrapping.
---@param canvas lockstep.Canvas
---@param line string
local function clip(canvas, line)
  return text.cut(line, math.max(20, canvas.width - 7))
end

--- Colours and cursor movements mean nothing in a buffer; of a progress bar the last state stays.
---@param output string
---@return string[]
local function output_lines(output)
  return vim.tbl_map(function(line)
    return (line:gsub('\r+$', ''):gsub('^.*\r', ''))
  end, text.lines((output:gsub('\27%[[%d;?]*%a', ''))))
end

---@param canvas lockstep.Canvas
---@param output string
---@param expanded? boolean
local function add_output(canvas, output, expanded)
  local lines = output == '' and {} or output_lines(output)
  local hidden = expanded and 0 or math.max(0, #lines - folded_lines)
  if hidden > 0 then
    canvas:line(gutter, { '… ' .. text.count(hidden, 'earlier line'), 'LockstepMuted' })
  end
  for index = hidden + 1, #lines do
    canvas:line(gutter, { expanded and lines[index] or clip(canvas, lines[index]) })
  end
end

---@param canvas lockstep.Canvas
---@param diff string
---@param expanded? boolean
local function add_diff(canvas, diff, expanded)
  local changed = vim.tbl_filter(function(line)
    return line:find('^[+-]') and not line:find('^%+%+%+ [b/"]') and not line:find('^%-%-%- [a/"]')
  end, text.lines(diff))
  if expanded then
    canvas:diff(diff, '    ')
  elseif #changed > 0 then
    for index = 1, math.min(#changed, folded_lines) do
      local group = vim.startswith(changed[index], '+') and 'LockstepAdded' or 'LockstepRemoved'
      canvas:line(gutter, { clip(canvas, changed[index]), group })
    end
    if #changed > folded_lines then
      local more = text.count(#changed - folded_lines, 'more line')
      canvas:line(gutter, { '… ' .. more, 'LockstepMuted' })
    end
  end
end

--- What a one-line title may have left out. The arguments are the model's, and may be of any shape.
---@param call table Of `tool.requested`.
---@return string
local function in_full(call)
  if call.kind == 'execute' and type(call.arguments) == 'table' then
    return text.of(call.arguments.command)
  end
  return call.kind == 'other' and vim.json.encode(call.arguments) or ''
end

---@param canvas lockstep.Canvas
---@param block lockstep.Block
function M.add(canvas, block)
  local call, finished = block.data, block.finished or {}
  local result, sign = finished.result, { '• ', 'LockstepInfo' }
  -- An older server sends no title, summary or status.
  local ok = finished.status == 'ok' or not finished.status and result and result.ok
  local title = text.one_line(text.of(call.title or call.name))
  -- A stale result's own words are advice for the model.
  local summary = finished.status == 'stale' and 'rejected: the file had changed'
    or text.one_line(text.of(finished.summary))
  if result then
    sign = ok and { '✓ ', 'LockstepOk' } or { '✗ ', 'LockstepError' }
  end
  local is_command = call.kind == 'execute'
  local verb, subject = title:match('^(%S*)(.*)$')
  canvas:line(
    sign,
    { verb, 'LockstepMuted' },
    { subject, is_command and 'LockstepCommand' or 'LockstepPath' },
    { summary ~= '' and '  ' .. summary or '', ok and 'LockstepMuted' or 'LockstepError' }
  )
  if block.child_id then
    canvas:line({ '  o', 'LockstepKey' }, { " to open the sub-agent's session", 'LockstepMuted' })
  end
  if block.expanded and not title:find(vim.trim(in_full(call)), 1, true) then
    canvas:paragraph(in_full(call), 'LockstepCommand', { '  ' })
  end
  if not result or (result.ok and is_command) then
    add_output(canvas, text.of(result and result.output or block.output), block.expanded)
  elseif result.ok and call.kind == 'edit' then
    add_diff(canvas, text.of(result.diff), block.expanded)
  elseif block.expanded then
    local detail = result.error and result.error.message or result.content
    canvas:paragraph(type(detail) == 'string' and detail or vim.inspect(result), nil, gutter)
  end
end

return M
