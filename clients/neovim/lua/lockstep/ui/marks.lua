--- Marks the session's changes in ordinary buffers, until each is kept or undone.
local config = require('lockstep.config')
local hunks = require('lockstep.hunks')
local jump = require('lockstep.ui.jump')
local task = require('lockstep.task')
local text = require('lockstep.text')
local undo = require('lockstep.ui.undo')

local api = vim.api

local max_lines = 50000
--- The whole session's diff is fetched after each change.
local max_files = 500
local method_not_found = -32601

api.nvim_set_hl(0, 'LockstepAddedLine', { link = 'DiffAdd', default = true })
api.nvim_set_hl(0, 'LockstepRemovedLine', { link = 'DiffDelete', default = true })

--- A file with hunks that have been neither kept nor undone.
---@class lockstep.MarkedFile
---@field name string In full.
---@field path string As the server spells it.
---@field after string
---@field hunks {id: string, diff: string}[]
---@field lines? string[] As the agent left them, once they are needed.

---@class lockstep.Marks
---@field private project lockstep.Project
---@field private namespace integer
---@field private files lockstep.MarkedFile[]
---@field private kept table<string, true> A server of the first release does not remember these.
---@field package fetched? string Which state of which session `files` is for.
---@field private watched table<integer, true> The buffers that have been marked.
---@field package redraw fun()
local Marks = {}
Marks.__index = Marks

---@type table<lockstep.Project, lockstep.Marks>
local all = {}

---@param project lockstep.Project
---@return lockstep.Marks
function Marks.of(project)
  if all[project] then
    return all[project]
  end
  local self = setmetatable({ project = project, files = {}, kept = {}, watched = {} }, Marks)
  all[project], self.namespace = self, api.nvim_create_namespace('lockstep.marks ' .. project.root)
  local drawing = false
  self.redraw = task.throttled(100, function()
    if drawing then
      return self.redraw()
    end
    drawing = true
    task.run(function()
      self:update()
      drawing = false
    end, function()
      -- The server has gone, and says so itself.
      drawing, self.fetched = false, nil
    end)
  end)
  api.nvim_create_autocmd('User', {
    pattern = 'LockstepChanged',
    callback = function()
      if self.fetched ~= self:state() then
        self.redraw()
      end
    end,
  })
  api.nvim_create_autocmd({ 'BufWinEnter', 'BufFilePost' }, { callback = self.redraw })
  return self
end

---@package
---@return string?
function Marks:state()
  local session = config.values.marks and self.project.session
  return session and ('%s %d'):format(session.id, session.transcript.changes) or nil
end

---@private
---@async
function Marks:fetch()
  self.fetched = self:state()
  local count = self.fetched and vim.tbl_count(self.project.session.transcript.changed_paths) or 0
  local wanted = count > 0 and count <= max_files
  local changed, files = wanted and self.project:request('session/diff').files or {}, {}
  for _, file in ipairs(changed) do
    file.hunks = vim.tbl_filter(function(hunk)
      return not hunk.kept and not self.kept[hunk.id] and vim.startswith(hunk.diff, '@@')
    end, file.hunks)
    file.name = file.path:find('^/') and file.path or vim.fs.joinpath(self.project.root, file.path)
    -- All of a moved file would look new.
    if #file.hunks > 0 and file.after and not file.from then
      table.insert(files, file)
    end
  end
  self.files = files
end

---@private
---@param buffer integer
---@return lockstep.MarkedFile?
function Marks:file_of(buffer)
  local name = api.nvim_buf_get_name(buffer)
  return vim.iter(self.files):find(function(file)
    return file.name == name
  end)
end

---@private
---@async
---@param buffer integer
---@return lockstep.Run[]
function Marks:runs_in(buffer)
  local file = api.nvim_buf_is_loaded(buffer) and self:file_of(buffer)
  if not file or api.nvim_buf_line_count(buffer) > max_lines then
    return {}
  end
  if not file.lines then
    local blob = self.project:connect():request('blob/read', { digest = file.after })
    file.lines = text.lines((blob.text:gsub('^\239\187\191', '')))
    return self:runs_in(buffer)
  end
  return hunks.locate(file.hunks, file.lines, api.nvim_buf_get_lines(buffer, 0, -1, true))
end

--- A run that only removes belongs to the row after it, or at the end to the last.
---@param run lockstep.Run
---@param buffer integer
local function row_of(run, buffer)
  return math.min(run.first, api.nvim_buf_line_count(buffer) - 1)
end

---@private
---@param buffer integer
---@param run lockstep.Run
function Marks:draw_run(buffer, run)
  local row = row_of(run, buffer)
  if run.first < run.last then
    local added = { end_row = run.last - 1, line_hl_group = 'LockstepAddedLine' }
    api.nvim_buf_set_extmark(buffer, self.namespace, row, 0, added)
  end
  if #run.removed > 0 then
    local lines = vim.tbl_map(function(line)
      return { { line == '' and ' ' or line, 'LockstepRemovedLine' } }
    end, run.removed)
    -- Neovim does not scroll to what is above the first line.
    local above = row == run.first and row > 0
    local removed = { virt_lines = lines, virt_lines_above = above }
    row = above and row or math.max(row, run.last - 1)
    api.nvim_buf_set_extmark(buffer, self.namespace, row, 0, removed)
  end
end

---@private
---@param buffer integer
function Marks:watch(buffer)
  self.watched[buffer] = true
  api.nvim_buf_attach(buffer, false, {
    on_lines = self.redraw,
    on_reload = self.redraw,
    on_detach = function()
      self.watched[buffer] = nil
      self.redraw()
    end,
  })
end

--- Draws the buffers that are in a window. Any other is drawn when it comes into one.
---@package
---@async
function Marks:update()
  if self.project.state ~= 'running' then
    return
  elseif self.fetched ~= self:state() then
    self:fetch()
  end
  for _, buffer in ipairs(vim.tbl_map(api.nvim_win_get_buf, api.nvim_list_wins())) do
    local runs = self:runs_in(buffer)
    if api.nvim_buf_is_loaded(buffer) then
      if not self.watched[buffer] and self:file_of(buffer) then
        self:watch(buffer)
      end
      api.nvim_buf_clear_namespace(buffer, self.namespace, 0, -1)
      for _, run in ipairs(runs) do
        self:draw_run(buffer, run)
      end
    end
  end
end

---@private
---@async
---@param extent string
---@return {path?: string, hunks: string[]}
function Marks:target(extent)
  if not vim.list_contains({ 'hunk', 'file', 'all' }, extent) then
    task.fail(('There is no "%s". Use hunk, file or all.'):format(extent))
  end
  local buffer, row = api.nvim_get_current_buf(), vim.fn.line('.') - 1
  local file, ids = extent ~= 'all' and self:file_of(buffer) or nil, {}
  for _, marked in ipairs(extent == 'all' and self.files or { file }) do
    for _, hunk in ipairs(marked.hunks) do
      table.insert(ids, hunk.id)
    end
  end
  if #ids == 0 then
    task.fail('No changes by the agent are marked here.')
  elseif extent == 'hunk' then
    local run = vim.iter(self:runs_in(buffer)):find(function(run)
      return row == row_of(run, buffer) or (run.first <= row and row < run.last)
    end) or task.fail('The cursor is not on a marked change. Move with :Lockstep next.')
    ids = { run.hunk_id }
  end
  return { path = file and file.path, hunks = ids }
end

---@async
---@param extent string
function Marks:keep(extent)
  local target = self:target(extent)
  local params = vim.tbl_extend('error', target, { sessionId = self.project.session.id })
  local _, failure = self.project:connect():try('session/keep', params)
  if failure and failure.code ~= method_not_found then
    task.fail(failure.message)
  end
  for _, id in ipairs(target.hunks) do
    self.kept[id] = true
  end
  self:fetch()
  self.redraw()
end

---@async
---@param extent string
function Marks:undo(extent)
  if self.project:busy() then
    task.fail('The agent is still working. Let it finish, or run :Lockstep cancel.')
  end
  undo.undo(self.project, self:target(extent), extent == 'all')
end

--- Goes on to the other files, and at last round to the start of this one.
---@async
---@param step 1|-1
function Marks:jump(step)
  local files, file = self.files, self:file_of(0)
  local here = vim.iter(ipairs(files)):find(function(_, other)
    return other == file
  end)
  for offset = here and 0 or 1, #files do
    local index = ((here or (step > 0 and 0 or 1)) + offset * step - 1) % #files + 1
    local buffer, from = vim.fn.bufadd(files[index].name), vim.fn.line('.') - 1
    vim.fn.bufload(buffer)
    local runs = vim.iter(self:runs_in(buffer))
    local run = (step > 0 and runs or runs:rev()):find(function(run)
      return offset > 0 or (row_of(run, buffer) - from) * step > 0
    end)
    if run then
      return jump.to_buffer(buffer, row_of(run, buffer) + 1)
    end
  end
  task.notify('No changes by the agent are marked.')
end

return Marks
