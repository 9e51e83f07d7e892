--- A turn's or a draft's changes in a tab page of their own: before and after in diff mode, above
--- the files. Both sides are the server's texts, never the user's buffers.
local Canvas = require('lockstep.ui.canvas')
local drafts = require('lockstep.ui.drafts')
local task = require('lockstep.task')
local text = require('lockstep.text')
local undo = require('lockstep.ui.undo')
local windows = require('lockstep.ui.windows')

local api = vim.api

---@class lockstep.ReviewPane
---@field window integer
---@field buffer integer

---@class lockstep.Review
---@field project lockstep.Project
---@field session lockstep.Session
---@field turn_id? string None for all that a draft has not merged yet.
---@field ignored string[] What a merge would leave behind.
---@field files table[] Those of `session/diff`.
---@field index integer
---@field panes table<'before'|'after'|'files', lockstep.ReviewPane>
local Review = {}
Review.__index = Review

---@async
function Review:fetch()
  local method = self.turn_id and 'session/diff' or 'draft/diff'
  local diff = self.project:request(method, { sessionId = self.session.id, turnId = self.turn_id })
  self.files, self.ignored = diff.files, diff.ignored or {}
  for _, file in ipairs(diff.uncertain or {}) do
    file.uncertain = true
    table.insert(self.files, file)
  end
end

---@async
---@param file table
---@param side 'before'|'after'
---@return string[]
function Review:read(file, side)
  if file.notKept or not file[side] then
    return { file.notKept and ('[%s]'):format(text.one_line(file.notKept)) or '' }
  end
  local params = { sessionId = self.session.id, digest = file[side] }
  local blob = self.project:request('blob/read', params)
  return blob.binary and { ('[not text: %s]'):format(file[side]) } or text.lines(blob.text)
end

function Review:is_open()
  return vim.iter(vim.tbl_values(self.panes)):all(function(pane)
    return api.nvim_win_is_valid(pane.window) and api.nvim_buf_is_loaded(pane.buffer)
  end)
end

function Review:close()
  for _, pane in pairs(self.panes) do
    if api.nvim_buf_is_valid(pane.buffer) then
      api.nvim_buf_delete(pane.buffer, { force = true })
    end
  end
end

function Review:draw_files()
  local canvas, moves, modes = Canvas.new(), {}, {}
  for _, file in ipairs(self.session.transcript.files[self.turn_id] or self.files) do
    modes[file.path] = text.mode_change(file)
    if file.from then
      moves[file.path], moves[file.from] = 'moved from ' .. file.from, 'moved to ' .. file.path
    end
  end
  for index, file in ipairs(self.files) do
    local note = moves[file.path] or not file.before and 'new' or not file.after and 'deleted'
    canvas:line(
      { index == self.index and '▸ ' or '  ', 'LockstepKey' },
      { file.path, 'LockstepPath' },
      { '  ' .. (note or text.count(#file.hunks, 'hunk')), 'LockstepMuted' },
      { modes[file.path] or '', 'LockstepMuted' },
      { file.uncertain and "  may not be the agent's change" or '', 'LockstepWarning' }
    )
  end
  if #self.ignored > 0 then
    local paths = text.one_line(table.concat(self.ignored, ', '), 300)
    canvas:line({ '  Ignored, and so never merged: ' .. paths, 'LockstepMuted' })
  end
  canvas:draw(self.panes.files.buffer)
  api.nvim_win_set_cursor(self.panes.files.window, { self.index, 0 })
end

--- Shows a file, with the cursor on its first hunk at or after `line`.
---@async
---@param index integer
---@param line? integer
function Review:show(index, line)
  index = (index - 1) % #self.files + 1
  local file = self.files[index]
  local content = { before = self:read(file, 'before'), after = self:read(file, 'after') }
  if not self:is_open() then
    return
  end
  self.index = index
  self:draw_files()
  for side, lines in pairs(content) do
    local pane, canvas = self.panes[side], Canvas.new()
    canvas.lines = lines
    canvas:draw(pane.buffer)
    -- Not 'filetype': that would start plugins and language servers on text that is no file.
    local filetype = vim.filetype.match({ filename = file.path }) or ''
    vim.treesitter.stop(pane.buffer)
    if not pcall(vim.treesitter.start, pane.buffer, vim.treesitter.language.get_lang(filetype)) then
      vim.bo[pane.buffer].syntax = filetype
    end
    local label = Canvas.bar({ { side, 'LockstepTitle' }, { file.path, 'LockstepPath' } })
    windows.set(pane.window, { winbar = ' ' .. label, statusline = ' ' })
  end
  local hunk = vim.iter(file.hunks):find(function(candidate)
    return candidate.range['end'].line >= (line or 0)
  end) or file.hunks[#file.hunks]
  api.nvim_win_call(self.panes.after.window, function()
    vim.cmd.diffupdate()
    vim.fn.cursor(hunk and hunk.range.start.line + 1 or 1, 1)
  end)
end

--- The hunk under the cursor. One with no lines on this side is found from the lines around it.
---@return table?
function Review:hunk_at_cursor()
  local line = api.nvim_win_get_cursor(0)[1] - 1
  local field = api.nvim_get_current_buf() == self.panes.before.buffer and 'beforeRange' or 'range'
  local beside
  for _, hunk in ipairs(self.files[self.index].hunks) do
    local first, last = hunk[field].start.line, hunk[field]['end'].line
    if first <= line and line < last then
      return hunk
    elseif first == last and (line == first or line == first - 1) then
      beside = hunk
    end
  end
  return beside
end

---@async
---@param index integer
---@param line? integer
function Review:refresh(index, line)
  self:fetch()
  if #self.files == 0 then
    self:close()
  else
    self:show(math.min(index, #self.files), line)
  end
end

--- Undoes a file or a hunk of a turn, or merges one of a draft.
---@async
---@param index integer
---@param hunk? table
function Review:take(index, hunk)
  local selection = { path = self.files[index].path, hunks = hunk and { hunk.id } }
  if not self.turn_id then
    drafts.merge(self.project, self.session, selection)
  elseif self.project.session ~= self.session then
    task.fail('This review is of another session.')
  else
    undo.undo(self.project, vim.tbl_extend('error', selection, { turnId = self.turn_id }))
  end
  self:refresh(index, hunk and hunk.range.start.line)
end

---@param buffer integer
function Review:map_draft(buffer)
  vim.b[buffer].lockstep_draft = self.session.id
  for key, action in pairs({
    A = { 'merge all', drafts.merge },
    u = { 'undo the last merge', drafts.unmerge },
    C = { 'catch up with the workspace', drafts.catch_up },
    D = { 'discard the draft', drafts.discard },
    R = { 'refresh', function() end },
  }) do
    windows.map(buffer, key, action[1], function()
      action[2](self.project, self.session)
      if self.project.sessions[self.session.id] then
        self:refresh(self.index)
      else
        self:close()
      end
    end)
  end
end

---@param name 'before'|'after'|'files'
function Review:map(name)
  local buffer = self.panes[name].buffer
  local function file_index()
    return name == 'files' and math.min(vim.fn.line('.'), #self.files) or self.index
  end
  local verb, key = 'undo', 'u'
  if not self.turn_id then
    verb, key = 'merge', 'm'
    self:map_draft(buffer)
  end
  windows.map(buffer, 'q', 'close the review', function()
    self:close()
  end)
  windows.map(buffer, ']f', 'next file', function()
    self:show(self.index + 1)
  end)
  windows.map(buffer, '[f', 'previous file', function()
    self:show(self.index - 1)
  end)
  windows.map(buffer, key:upper(), verb .. ' this file', function()
    self:take(file_index())
  end)
  if name == 'files' then
    windows.map(buffer, '<CR>', 'show this file', function()
      self:show(file_index())
    end)
  else
    windows.map(buffer, key, verb .. ' this hunk', function()
      local hunk = self:hunk_at_cursor() or task.fail('The cursor is on no hunk. Move with ]c.')
      self:take(self.index, hunk)
    end)
  end
end

function Review:lay_out()
  local function pane(name, placement)
    local buffer = windows.scratch(self.project, name, 'wipe')
    if not placement then
      vim.cmd('tab sbuffer ' .. buffer)
    end
    local window = placement and api.nvim_open_win(buffer, false, placement)
    self.panes[name] = { buffer = buffer, window = window or api.nvim_get_current_win() }
    self:map(name)
  end
  local rows = #self.files + math.min(#self.ignored, 1)
  pane('after')
  pane('before', { split = 'left', win = 0 })
  pane('files', { split = 'below', win = -1, height = math.min(rows, 8) + 1 })
  windows.set(self.panes.files.window, windows.plain)
  local title, keys = 'Changed in this turn', 'u undo hunk  U undo file  ]c [c hunks'
  if not self.turn_id then
    title = ('Not yet merged from "%s"'):format(self.session:name(60))
    keys = 'm merge hunk  M file  A all  u undo merge  C catch up  D discard'
  elseif self.project.background:is_draft(self.session) then
    title = 'Changed in the draft in this turn'
  end
  windows.set(self.panes.files.window, {
    winbar = ' ' .. Canvas.bar({ { title, 'LockstepTitle' } }),
    statusline = (' %s  ]f [f files  q close'):format(keys),
    winfixheight = true,
  })
  for _, side in ipairs({ 'before', 'after' }) do
    windows.set(self.panes[side].window, { number = true, statuscolumn = '', conceallevel = 0 })
    api.nvim_win_call(self.panes[side].window, vim.cmd.diffthis)
  end
  vim.bo[self.panes.files.buffer].filetype = 'lockstep-review'
end

---@async
---@param project lockstep.Project
---@param session lockstep.Session
---@param turn_id? string
local function open(project, session, turn_id)
  local fields = { project = project, session = session, turn_id = turn_id, index = 1, panes = {} }
  local self = setmetatable(fields, Review)
  self:fetch()
  if #self.files == 0 then
    return task.notify(
      turn_id and "None of that turn's changes is left." or 'That draft has nothing to merge.'
    )
  end
  vim.cmd.stopinsert()
  self:lay_out()
  self:show(1)
end

local M = {}

---@async
---@param project lockstep.Project
---@param draft lockstep.Session
function M.open_draft(project, draft)
  open(project, draft)
end

---@async
---@param project lockstep.Project
---@param turn_id? string By default, the last turn that changed files.
function M.open(project, turn_id)
  local session = project.session
  turn_id = turn_id or session and session.transcript.changed_turn_id
  if not (session and turn_id) then
    return task.notify('The agent has changed nothing in this session.')
  end
  open(project, session, turn_id)
end

return M
