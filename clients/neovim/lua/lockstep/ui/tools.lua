--- How a tool call looks in the chat: one line, with its output or diff beneath.
local text = require('lockstep.text')

local M = {}

local folded_lines = 6
local gutter = { '  │ ', 'LockstepMuted' }
local self_explaining = { cancelled = true, denied = true, stale = true }
local verbs = {
  apply_patch = 'Edit',
  diagnostics = 'Check',
  list_files = 'List',
  read_file = 'Read',
}

---@param arguments table
---@return string
local function paths_of(arguments)
  local paths = { text.of(arguments.path) }
  for _, file in ipairs(vim.islist(arguments.files) and arguments.files or {}) do
    table.insert(paths, type(file) == 'table' and text.of(file.path) or '')
  end
  for path in text.of(arguments.patch):gmatch('%*%*%* %a+ File: ([^\n]+)') do
    table.insert(paths, path)
  end
  return (table.concat(paths, ', '):gsub('^, ', ''))
end

--- The arguments are the model's, and may be of any shape.
---@param call table
---@return string verb
---@return string subject
local function describe(call)
  local arguments = type(call.arguments) == 'table' and call.arguments or {}
  if verbs[call.name] then
    return verbs[call.name], paths_of(arguments) .. ' ' .. text.of(arguments.glob)
  elseif call.name == 'search' then
    return 'Search', text.of(arguments.pattern)
  elseif call.name == 'run_command' then
    return 'Run', text.of(arguments.command or arguments.handle)
  end
  return text.of(call.name), next(arguments) and vim.json.encode(arguments) or ''
end

---@param result table
---@return string summary
---@return boolean ok
local function summarise(result)
  if not result.ok then
    local code = text.of(result.error and result.error.code)
    return code == 'stale' and 'rejected: the file had changed' or (code:gsub('_', ' ')), false
  elseif result.outcome == 'exited' then
    return result.exitCode == 0 and '' or 'exit ' .. text.of(result.exitCode), result.exitCode == 0
  elseif result.outcome then
    return text.of(result.outcome), result.outcome == 'running'
  elseif type(result.totalLines) == 'number' then
    return text.count(result.totalLines, 'line') .. (result.dirty and ', unsaved' or ''), true
  elseif vim.islist(result.matches) then
    return text.count(#result.matches, 'match', 'matches'), true
  end
  return result.merged and 'merged with your changes' or '', true
end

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

---@param canvas lockstep.Canvas
---@param block lockstep.Block
function M.add(canvas, block)
  local verb, subject = describe(block.data)
  local result, sign, summary, ok = block.result, { '• ', 'LockstepInfo' }, '', true
  if result then
    summary, ok = summarise(result)
    sign = ok and { '✓ ', 'LockstepOk' } or { '✗ ', 'LockstepError' }
  end
  local is_command = block.data.name == 'run_command'
  canvas:line(
    sign,
    { text.one_line(verb) .. ' ', 'LockstepMuted' },
    { text.one_line(subject), is_command and 'LockstepCommand' or 'LockstepPath' },
    { summary ~= '' and '  ' .. summary or '', ok and 'LockstepMuted' or 'LockstepError' }
  )
  if block.expanded and text.one_line(subject) ~= vim.trim(subject) then
    canvas:paragraph(subject, 'LockstepCommand', { '  ' })
  end
  if not result or (result.ok and is_command) then
    add_output(canvas, text.of(result and result.output or block.output), block.expanded)
  elseif result.ok and block.data.name == 'apply_patch' then
    add_diff(canvas, text.of(result.diff), block.expanded)
  elseif block.expanded then
    local detail = result.error and result.error.message or result.content
    canvas:paragraph(type(detail) == 'string' and detail or vim.inspect(result), nil, gutter)
  elseif result.error and not self_explaining[result.error.code] then
    canvas:line(gutter, { text.one_line(text.of(result.error.message), 200), 'LockstepMuted' })
  end
end

return M
