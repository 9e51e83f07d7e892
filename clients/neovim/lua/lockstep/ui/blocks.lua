--- How each block of a transcript looks in the chat.
local Canvas = require('lockstep.ui.canvas')
local markdown = require('lockstep.ui.markdown')
local question = require('lockstep.ui.question')
local text = require('lockstep.text')
local tools = require('lockstep.ui.tools')

local M = {}

---@type table<string, fun(canvas: lockstep.Canvas, block: lockstep.Block)>
local painters = { tool = tools.add, question = question.paint }

function painters.user(canvas, block)
  local top, bar = #canvas.lines, { '▌ ', 'LockstepInfo' }
  local mentioned = {}
  canvas:paragraph(text.of(block.data.text), nil, bar)
  for row = top, #canvas.lines - 1 do
    for from, mention, to in canvas.lines[row + 1]:gmatch(' ()(@%S*[%w/])()') do
      mentioned[mention] = true
      canvas:mark(row, from - 1, { end_col = to - 1, hl_group = 'LockstepPath' })
    end
  end
  for _, item in ipairs(block.data.context or {}) do
    local lines = item.range and item.startLine and (':%d-%d'):format(item.startLine, item.endLine)
    local problem = item.error and '  not attached: ' .. text.of(item.error.message) or ''
    local name = '@' .. (item.path or item.name or item.uri) .. (lines or '')
    if item.error or not mentioned[name] then
      canvas:line(bar, { name, 'LockstepPath' }, { problem, 'LockstepError' })
    end
  end
  canvas:shade(top, 'LockstepPrompt')
end

function painters.answer(canvas, block)
  markdown.add(canvas, vim.trim(text.of(block.data.text)), block.streaming)
end

function painters.reasoning(canvas, block)
  local label = block.streaming and 'Thinking…' or 'Reasoning'
  canvas:line({ (block.expanded and '▾ ' or '▸ ') .. label, 'LockstepMuted' })
  if block.expanded then
    canvas:paragraph(text.of(block.data.text), 'LockstepMuted', { '  ' })
  end
end

local decisions = {
  allow = 'allowed',
  allowAlways = 'always allowed',
  allowSession = 'allowed for this session',
  cancelled = 'withdrawn',
  deny = 'denied',
}

function painters.approval(canvas, block)
  if block.decision then
    local title = block.data.callId == '' and text.one_line(text.of(block.data.title)) .. ': ' or ''
    canvas:line({ '  ↳ ' .. title .. (decisions[block.decision] or 'answered'), 'LockstepMuted' })
  else
    canvas:line({ '? ' .. text.one_line(text.of(block.data.title)), 'LockstepWarning' })
    canvas:line({ '  a', 'LockstepKey' }, { ' or :Lockstep approve to answer', 'LockstepMuted' })
  end
end

local notice_groups = { warning = 'LockstepWarning', error = 'LockstepError' }

function painters.notice(canvas, block)
  canvas:paragraph(text.of(block.data.message), notice_groups[block.data.level] or 'LockstepMuted')
end

--- The review lists them all.
local listed_files = 8

---@param canvas lockstep.Canvas
---@param file lockstep.ChangedFile
local function add_file(canvas, file)
  local notes = { added = '  new', deleted = '  deleted' }
  canvas:line(
    { '  ' .. (file.from and file.from .. ' → ' or '') .. file.path, 'LockstepPath' },
    { notes[file.status] or '', 'LockstepMuted' },
    { text.mode_change(file), 'LockstepMuted' },
    { file.added > 0 and '  +' .. file.added or '', 'LockstepAdded' },
    { file.removed > 0 and '  -' .. file.removed or '', 'LockstepRemoved' }
  )
end

function painters.changes(canvas, block)
  local files, count = vim.list_slice(block.data.files, 1, listed_files), block.data.count
  canvas:line(
    { '± Changed ' .. text.count(count, 'file'), 'LockstepMuted' },
    { '  <CR>', 'LockstepKey' },
    { ' to review', 'LockstepMuted' }
  )
  for _, file in ipairs(files) do
    add_file(canvas, file)
  end
  if count > #files then
    canvas:line({ '  … ' .. text.count(count - #files, 'more file'), 'LockstepMuted' })
  end
end

--- Runs of these are not set apart by empty lines.
local compact = { tool = true, approval = true, question = true, reasoning = true }

---@param block lockstep.Block
---@param previous? lockstep.Block
---@param width integer
---@return lockstep.Canvas
function M.paint(block, previous, width)
  local canvas = Canvas.new(width)
  local is_void = (block.kind == 'answer' or block.kind == 'reasoning')
    and not text.of(block.data.text):find('%S')
  if not is_void then
    if not (previous and compact[previous.kind] and compact[block.kind]) then
      canvas:line()
    end
    painters[block.kind](canvas, block)
  end
  return canvas
end

return M
