--- Shows the agent's changes in ordinary buffers, where the server places them, until each is kept
--- or undone.
local config = require('lockstep.config')
local jump = require('lockstep.ui.jump')
local store = require('lockstep.store')
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local undo = require('lockstep.ui.undo')
require('lockstep.ui.tints')

local api = vim.api

--- Neighbouring changed lines, from row `first` up to `last`. A hunk has one run or more.
---@class lockstep.Run
---@field sessionId string
---@field hunkId string
---@field first integer
---@field last integer
---@field removed string[]

---@class lockstep.MarkedFile
---@field uri string
---@field version? integer
---@field runs lockstep.Run[]

---@class lockstep.Marks
---@field private project lockstep.Project
---@field private namespace integer
---@field package marked table<string, true> The files that have had marks; `u` may restore one.
---@field package outdated table<string, true> What to ask about: URIs, or `everything`.
---@field package asking? boolean
local Marks = {}
Marks.__index = Marks

local everything = '*'

---@type table<lockstep.Project, lockstep.Marks>
local all = {}

---@param project lockstep.Project
---@return lockstep.Marks
function Marks.of(project)
  if all[project] then
    return all[project]
  end
  local self = setmetatable({ project = project, marked = {}, outdated = {} }, Marks)
  all[project], self.namespace = self, api.nvim_create_namespace('lockstep.marks ' .. project.root)
  local update_soon
  update_soon = task.throttled(80, function()
    if self.asking then
      return update_soon()
    end
    self.asking = true
    local function finish()
      self.asking = false
    end
    -- A server that has gone says so itself.
    task.run(function()
      self:update()
      finish()
    end, finish)
  end)
  function project.on_marks_change(uri)
    if not uri or self.marked[vim.uri_to_fname(uri)] then
      self.outdated[uri or everything] = true
      update_soon()
    end
  end
  api.nvim_create_autocmd({ 'BufReadPost', 'BufFilePost' }, {
    callback = function(event)
      if next(self.marked) and vim.bo[event.buf].buftype == '' then
        project.on_marks_change()
      end
    end,
  })
  project.on_marks_change()
  return self
end

---@param file lockstep.MarkedFile
---@return lockstep.Document?
local function document_of(file)
  return sync.find(vim.uri_from_fname(vim.uri_to_fname(file.uri)))
end

---@private
---@async
---@param uri? string
---@return lockstep.MarkedFile[]
function Marks:list(uri)
  local params = uri and { uri = uri } or vim.empty_dict()
  return vim.tbl_filter(function(file)
    return #file.runs > 0
  end, self.project:connect():request('marks/list', params).files)
end

--- A run that only removes belongs to the row after it, or at the end to the last.
---@param run lockstep.Run
---@param buffer integer
local function row_of(run, buffer)
  return math.min(run.first, api.nvim_buf_line_count(buffer) - 1)
end

---@private
---@param buffer integer
---@param runs lockstep.Run[]
function Marks:draw(buffer, runs)
  api.nvim_buf_clear_namespace(buffer, self.namespace, 0, -1)
  local padding = { (' '):rep(vim.o.columns), 'LockstepRemovedLine' }
  for _, run in ipairs(runs) do
    local row = row_of(run, buffer)
    if run.first < run.last then
      local added = { end_row = run.last - 1, line_hl_group = 'LockstepAddedLine', strict = false }
      api.nvim_buf_set_extmark(buffer, self.namespace, row, 0, added)
    end
    if #run.removed > 0 then
      local lines = vim.tbl_map(function(line)
        return { { line, 'LockstepRemovedLine' }, padding }
      end, run.removed)
      -- Neovim does not scroll to what is above the first line.
      local above = row == run.first and row > 0
      local removed = { virt_lines = lines, virt_lines_above = above, strict = false }
      row = above and row or math.max(row, run.last - 1)
      api.nvim_buf_set_extmark(buffer, self.namespace, row, 0, removed)
    end
  end
end

--- Notes which files have marks, so that opening one in the next Neovim starts the server.
---@param root string
---@param names table<string, true>
---@param uri? string The only file that was asked about.
local function remember(root, names, uri)
  local stored = store.read(root, 'marked.json')
  if uri then
    local name = vim.uri_to_fname(uri)
    local is_marked = names[name]
    names = vim.deepcopy(stored)
    names[name] = is_marked
  end
  if not vim.deep_equal(names, stored) then
    store.write(root, 'marked.json', names)
  end
end

--- Asks where the marks are now. Until then, extmarks follow the typing.
---@package
---@async
function Marks:update()
  local uris = vim.tbl_keys(self.outdated)
  local uri = #uris == 1 and uris[1] ~= everything and uris[1] or nil
  self.outdated = {}
  local wanted = config.values.marks and self.project.state == 'running'
  local by_buffer, names = {}, {}
  for _, file in ipairs(wanted and self:list(uri) or {}) do
    local document = document_of(file)
    names[vim.uri_to_fname(file.uri)] = true
    if document then
      by_buffer[document.buffer] = file
    end
  end
  self.marked = vim.tbl_extend('force', self.marked, names)
  if wanted then
    remember(self.project.root, names, uri)
  end
  sync.flush()
  for _, buffer in ipairs(vim.tbl_filter(api.nvim_buf_is_loaded, api.nvim_list_bufs())) do
    local file, document = by_buffer[buffer], sync.of_buffer(buffer)
    if file and document and file.version and file.version ~= document.version then
      self.project.on_marks_change(document.uri)
    elseif not uri or document and document.uri == uri then
      self:draw(buffer, file and file.runs or {})
    end
  end
end

--- The marks that a command means: all, this file's, or those on some of its lines.
---@private
---@async
---@param extent string
---@param first integer From 1.
---@param last integer
---@return lockstep.MarkedFile[] files
---@return table params For `marks/keep` or `marks/undo`.
---@return table<string, string[]>? hunks By session, if only some are meant.
function Marks:target(extent, first, last)
  if not vim.list_contains({ 'hunk', 'file', 'all' }, extent) then
    task.fail(('There is no "%s". Use hunk, file or all.'):format(extent))
  end
  local buffer = api.nvim_get_current_buf()
  local uri = extent ~= 'all' and vim.uri_from_bufnr(buffer) or nil
  local files = (not uri or vim.startswith(uri, 'file:///')) and self:list(uri) or {}
  if #files == 0 then
    task.fail('No changes by the agent are marked here.')
  elseif extent ~= 'hunk' then
    return files, uri and { uri = uri } or vim.empty_dict()
  end
  local hunks = {}
  for _, run in ipairs(files[1].runs) do
    local top = row_of(run, buffer) + 1
    local ids = hunks[run.sessionId] or {}
    local meant = top <= last and first <= math.max(top, run.last)
    if meant and not vim.list_contains(ids, run.hunkId) then
      hunks[run.sessionId] = vim.list_extend(ids, { run.hunkId })
    end
  end
  if not next(hunks) then
    task.fail('The cursor is not on a marked change. Move with :Lockstep next.')
  end
  return files, {}, hunks
end

---@async
---@param extent string
---@param first integer
---@param last integer
function Marks:keep(extent, first, last)
  local _, params, hunks = self:target(extent, first, last)
  if not hunks then
    self.project:connect():request('marks/keep', params)
  end
  for session_id, ids in pairs(hunks or {}) do
    self.project:request('session/keep', { sessionId = session_id, hunks = ids })
  end
end

---@async
---@param extent string
---@param first integer
---@param last integer
function Marks:undo(extent, first, last)
  local files, params, hunks = self:target(extent, first, last)
  if not hunks then
    undo.marks(self.project, files, params)
  end
  for session_id, ids in pairs(hunks or {}) do
    undo.undo(self.project, { sessionId = session_id, hunks = ids })
  end
end

--- Goes on to the other files, and at last round to the start of this one.
---@async
---@param step 1|-1
function Marks:jump(step)
  local name, from = api.nvim_buf_get_name(0), vim.fn.line('.') - 1
  local files = self:list()
  local here = vim.iter(ipairs(files)):find(function(_, file)
    return vim.uri_to_fname(file.uri) == name
  end)
  for offset = here and 0 or 1, #files do
    local file = files[((here or (step > 0 and 0 or 1)) + offset * step - 1) % #files + 1]
    local buffer, runs = vim.uri_to_bufnr(file.uri), vim.iter(vim.list_slice(file.runs))
    local run = (step > 0 and runs or runs:rev()):find(function(run)
      return offset > 0 or (row_of(run, buffer) - from) * step > 0
    end)
    if run then
      return jump.to_buffer(buffer, run.first + 1)
    end
  end
  task.notify('No changes by the agent are marked.')
end

return Marks
