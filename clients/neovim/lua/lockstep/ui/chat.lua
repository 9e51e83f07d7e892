--- The chat: a project's transcript above its prompt, at the side of the screen.
local Background = require('lockstep.background')
local Canvas = require('lockstep.ui.canvas')
local Prompt = require('lockstep.ui.prompt')
local Transcript = require('lockstep.transcript')
local approval = require('lockstep.ui.approval')
local blocks = require('lockstep.ui.blocks')
local config = require('lockstep.config')
local jump = require('lockstep.ui.jump')
local markdown = require('lockstep.ui.markdown')
local question = require('lockstep.ui.question')
local review = require('lockstep.ui.review')
local rewind = require('lockstep.ui.rewind')
local status = require('lockstep.status')
local task = require('lockstep.task')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local api = vim.api

local prompt_height = 5

---@class lockstep.Chat
---@field project lockstep.Project
---@field prompt lockstep.Prompt
---@field buffer integer Its first line is the project's name; then come the blocks and a footer.
---@field private working? lockstep.Session The current session, if its model was working.
---@field private shown? lockstep.Transcript
---@field private drawn {revision: integer, height: integer}[] For each block.
local Chat = {}
Chat.__index = Chat

---@type table<lockstep.Project, lockstep.Chat>
local chats = {}

--- The project's chat, with buffers made anew if the user has deleted them.
---@param project lockstep.Project
---@return lockstep.Chat
function Chat.of(project)
  local self = chats[project] or setmetatable({ project = project }, Chat)
  chats[project] = self
  if not (self.prompt and api.nvim_buf_is_loaded(self.prompt.buffer)) then
    self.prompt = Prompt.new(project)
    self:map_common(self.prompt.buffer)
    vim.bo[self.prompt.buffer].filetype = 'lockstep-prompt'
    api.nvim_buf_call(self.prompt.buffer, function()
      vim.cmd([[syntax match LockstepPath /\%(^\|[ \t(]\)\@1<=@\%("[^"]*"\|\S\+\)/]])
    end)
  end
  if not (self.buffer and api.nvim_buf_is_loaded(self.buffer)) then
    self:create_buffer()
  end
  return self
end

---@private
---@param buffer integer
function Chat:map_common(buffer)
  windows.map(buffer, 'q', 'hide the chat', function()
    self:hide()
  end)
  -- Not <C-c>: while a reply is being drawn, Neovim may take that for an interrupt.
  windows.map(buffer, '<C-x>', 'cancel the turn', function()
    self.project:cancel()
  end)
  windows.map(buffer, 'g?', 'help', function()
    vim.cmd.help('lockstep-chat')
  end)
end

---@private
function Chat:create_buffer()
  local buffer = windows.scratch(self.project, 'chat', 'hide')
  self.buffer, self.drawn, self.shown = buffer, {}, nil
  vim.bo[buffer].undolevels, vim.bo[buffer].modifiable = -1, false
  self:map_common(buffer)
  for _, key in ipairs({ '<CR>', 'za' }) do
    windows.map(buffer, key, 'open or fold', function()
      self:activate()
    end)
  end
  for _, key in ipairs({ 'gf', 'gF' }) do
    windows.map(buffer, key, 'open this file', function()
      jump.to_file_at_cursor(self.project.root)
    end)
  end
  windows.map(buffer, 'gy', 'yank this block of code', markdown.yank_code)
  windows.map(buffer, 'i', 'write a prompt', function()
    self:focus()
  end)
  windows.map(buffer, 'a', 'answer the approval or question', function()
    local session = self.project.session
    local own_approval = session and session.transcript.approvals[1]
    if self.project.remote.offer or self.project:pending('questions') and not own_approval then
      return question.answer(self.project)
    end
    approval.open(self.project)
  end)
  windows.map(buffer, 'R', 'rewind to before this prompt', function()
    self:rewind((self:block_at_cursor() or {}).turn_id)
  end)
  windows.map(buffer, 'S', 'choose a session', function()
    vim.cmd('Lockstep sessions')
  end)
  windows.map(buffer, 'D', 'choose a draft or a sub-agent', function()
    vim.cmd('Lockstep drafts')
  end)
  windows.map(buffer, 'o', "open this sub-agent's session", function()
    local block = self:block_at_cursor() or {}
    self.project:open_session(block.child_id or task.fail('The cursor is on no sub-agent.'))
  end)
  windows.map(buffer, '-', "return to this sub-agent's parent", function()
    local summary = self.project.background.summaries[(self.project.session or {}).id] or {}
    self.project:open_session(summary.parentId or task.fail('This session is no sub-agent.'))
  end)
  windows.watch(self.project, buffer, function()
    self:announce_end()
    self:redraw()
  end)
  vim.bo[buffer].filetype = 'lockstep-chat'
end

--- Tells a user who cannot see the chat that the turn is over.
---@private
function Chat:announce_end()
  local session = self.project.session
  local working = session and session.transcript.prompted and session or nil
  if session and self.working == session and not working and vim.fn.bufwinid(self.buffer) == -1 then
    task.notify('The turn has ended. :Lockstep shows it.')
  end
  self.working = working
end

--- Rewinds, and puts that turn's prompt back to be edited.
---@async
---@param turn_id? string By default the user chooses.
function Chat:rewind(turn_id)
  if not self.project:settled() then
    task.fail('There is no session yet. Resume one with :Lockstep sessions.')
  end
  local message = rewind.run(self.project, turn_id)
  if message then
    self.prompt:hand_back(message)
    self:focus()
  end
end

---@private
---@return lockstep.Block?
function Chat:block_at_cursor()
  local row = api.nvim_win_get_cursor(0)[1] - 1
  for index, drawn in ipairs(self.drawn) do
    if row > 0 and row <= drawn.height then
      return self.shown.blocks[index]
    end
    row = row - drawn.height
  end
end

---@private
---@async
function Chat:activate()
  local block = self:block_at_cursor()
  if not block then
    return
  elseif block.kind == 'approval' then
    approval.open(self.project, block)
  elseif block.kind == 'question' then
    question.answer(self.project, block)
  elseif block.kind == 'changes' then
    review.open(self.project, block.turn_id)
  elseif block.kind == 'answer' and type(block.data.text) == 'string' then
    jump.to_file_at_cursor(self.project.root)
  else
    Transcript.revise(block, { expanded = not block.expanded })
    self:draw_blocks()
    self.project:load_blobs(block)
  end
end

--- What follows the last block: why nothing works or moves on, or how to begin.
---@private
---@return lockstep.Canvas
function Chat:footer()
  local canvas, sandbox = Canvas.new(), self.project.sandbox
  local problem, remote = self.project.problem or self.prompt.problem, self.project.remote
  if problem then
    canvas:line()
    canvas:paragraph(problem, 'LockstepError')
    canvas:line({ ':checkhealth lockstep', 'LockstepKey' }, { ' says more.', 'LockstepMuted' })
  elseif remote.offer then
    canvas:line()
    canvas:paragraph(remote.offer.message, 'LockstepWarning', { '? ' })
    canvas:line({ '  a', 'LockstepKey' }, { ' or :Lockstep answer to answer', 'LockstepMuted' })
  elseif remote:outage() then
    canvas:line()
    canvas:paragraph(text.of(remote.status.message), 'LockstepWarning')
  elseif self.project.edit_waits_for then
    canvas:line()
    canvas:line({ 'An edit is waiting: ' .. self.project.edit_waits_for .. '.', 'LockstepWarning' })
  elseif #self.drawn == 0 then
    canvas:line()
    canvas:paragraph('Write below, and keep typing in your files while the agent works.')
    canvas:line()
    for _, hint in ipairs({
      { '<C-s>', 'send; during a turn, steer' },
      { '<C-x>', 'cancel the turn' },
      { '@', 'mention a file, a symbol, the diff' },
      { ':Lockstep ask', 'ask about a file or selection' },
      { ':Lockstep rewrite', 'change a selection in place' },
      { ':Lockstep draft', 'have it work on a private copy' },
      { ':Lockstep review', 'see and undo what changed' },
      { ':Lockstep sessions', 'resume or switch' },
      { 'g?', 'all keys' },
    }) do
      canvas:line({ ('%-20s'):format(hint[1]), 'LockstepKey' }, { hint[2], 'LockstepMuted' })
    end
    if sandbox and sandbox.reason then
      canvas:line()
      canvas:paragraph(sandbox.reason .. '\n' .. (sandbox.fix or ''), 'LockstepWarning')
    end
  end
  return canvas
end

--- Repaints only the blocks that have changed.
---@private
function Chat:draw_blocks()
  local transcript = self.project.session and self.project.session.transcript
  if transcript ~= self.shown or #self.drawn == 0 then
    self.shown, self.drawn = transcript, {}
    local header = Canvas.new()
    header:line({ vim.fn.fnamemodify(self.project.root, ':~'), 'LockstepMuted' })
    header:draw(self.buffer)
  end
  local width = api.nvim_win_get_width(vim.fn.win_findbuf(self.buffer)[1])
  local row, all = 1, transcript and transcript.blocks or {}
  for index, block in ipairs(all) do
    local drawn = self.drawn[index] or { revision = -1, height = 0 }
    if drawn.revision ~= block.revision then
      local canvas = blocks.paint(block, all[index - 1], width)
      canvas:draw(self.buffer, row, row + drawn.height)
      drawn = { revision = block.revision, height = #canvas.lines }
      self.drawn[index] = drawn
    end
    row = row + drawn.height
  end
  self:footer():draw(self.buffer, row)
end

---@param count integer
local function tokens(count)
  return count < 1000 and tostring(count) or ('%.1fk'):format(count / 1000)
end

---@private
function Chat:draw_bars()
  local transcript, session = self.shown or Transcript.new(), {}
  local summary = self.project.background.summaries[transcript.session_id]
  session[1] = summary and { Background.label(summary), 'LockstepWarning' }
  session[#session + 1] = transcript.model and { transcript.model, 'LockstepMuted' }
  session[#session + 1] = transcript.mode and { transcript.mode, 'LockstepKey' }
  if transcript.usage.input > 0 then
    local usage = transcript.usage
    local cached = usage.cached > 0 and (' (%s cached)'):format(tokens(usage.cached)) or ''
    local counts = ('↑%s%s ↓%s'):format(tokens(usage.input), cached, tokens(usage.output))
    table.insert(session, { counts, 'LockstepMuted' })
  end
  local parts = status.parts(self.project)
  local name = self.project.session and self.project.session:name(120) or ''
  local taken = vim.iter(session):fold(2, function(sum, chunk)
    return sum + api.nvim_strwidth(chunk[1]) + 3
  end)
  for _, window in ipairs(vim.fn.win_findbuf(self.buffer)) do
    local shown = text.cut(name, math.max(12, api.nvim_win_get_width(window) - taken))
    local title = Canvas.bar({ { name ~= '' and shown or 'Lockstep', 'LockstepTitle' } })
    windows.set(window, {
      winbar = (' %s %%=%%<%s '):format(title, Canvas.bar(session)),
      statusline = ' ' .. Canvas.bar(parts) .. '%<',
    })
  end
  local label = { { self.project:busy() and 'Steer' or 'Prompt', 'LockstepTitle' } }
  local unsent = self.prompt.unsent
  label[2] = #unsent.queue > 0 and { #unsent.queue .. ' queued', 'LockstepInfo' } or nil
  for _, attachment in ipairs(unsent.attachments) do
    table.insert(label, { '@' .. text.one_line(attachment.name), 'LockstepPath' })
  end
  local cost = { transcript.usage_summary and { transcript.usage_summary, 'LockstepMuted' } }
  -- With one status line for all windows, the chat's own is seldom in view.
  local right = vim.o.laststatus == 3 and vim.list_extend(vim.list_slice(parts), cost) or cost
  for _, window in ipairs(vim.fn.win_findbuf(self.prompt.buffer)) do
    windows.set(window, {
      winbar = (' %s%%< %%=%s '):format(Canvas.bar(label, ' '), Canvas.bar(right)),
      statusline = ' <C-s> send  <C-q> queue  @ mention  g? help%<',
    })
  end
end

---@param window integer
local function scroll_to_end(window)
  api.nvim_win_call(window, function()
    api.nvim_win_set_cursor(window, { vim.fn.line('$'), 0 })
    vim.fn.winline()
  end)
end

--- A window whose cursor is on the last line follows new text; any other stays where it is.
function Chat:redraw()
  local visible, last = vim.fn.win_findbuf(self.buffer), api.nvim_buf_line_count(self.buffer)
  if #visible == 0 then
    return
  end
  local switched = self.shown ~= (self.project.session and self.project.session.transcript)
  local following = vim.tbl_filter(function(window)
    local elsewhere = window ~= api.nvim_get_current_win() and vim.fn.line('w$', window) == last
    return switched or elsewhere or api.nvim_win_get_cursor(window)[1] == last
  end, visible)
  self.prompt:follow_session()
  self:draw_blocks()
  self:draw_bars()
  vim.tbl_map(scroll_to_end, following)
end

---@param buffer integer
---@return integer?
local function window_of(buffer)
  local window = vim.fn.bufwinid(buffer)
  return window ~= -1 and window or nil
end

--- Opens both windows without moving the cursor, and starts the server.
function Chat:show()
  local options = vim.tbl_extend('force', windows.plain, { winfixbuf = true, winfixwidth = true })
  local window, width = window_of(self.buffer), config.values.width
  if not window then
    -- A tab page has room for one chat, so another project's gives way.
    for _, chat in pairs(chats) do
      chat:hide()
    end
    window = api.nvim_open_win(self.buffer, false, {
      split = config.values.side,
      win = -1,
      width = math.max(1, math.floor(width < 1 and width * vim.o.columns or width)),
    })
    windows.set(window, options)
    windows.set(window, { conceallevel = 2, concealcursor = 'nc', smoothscroll = true })
    windows.set(window, { scrolloff = 0 })
    scroll_to_end(window)
  end
  if not window_of(self.prompt.buffer) then
    local placement = { split = 'below', win = window, height = prompt_height }
    local below = api.nvim_open_win(self.prompt.buffer, false, placement)
    windows.set(below, options)
    windows.set(below, { winfixheight = true, conceallevel = 0 })
  end
  self.project:start()
  self:redraw()
end

function Chat:hide()
  for _, buffer in ipairs({ self.prompt.buffer, self.buffer }) do
    local window = window_of(buffer)
    if window and not pcall(api.nvim_win_close, window, false) then
      task.notify('The last window cannot be closed.')
    end
  end
end

function Chat:focus()
  self:show()
  api.nvim_set_current_win(assert(window_of(self.prompt.buffer)))
  api.nvim_win_set_cursor(0, { vim.fn.line('$'), 0 })
  vim.cmd.startinsert({ bang = true })
end

function Chat:toggle()
  if window_of(self.buffer) then
    self:hide()
  else
    self:focus()
  end
end

return Chat
