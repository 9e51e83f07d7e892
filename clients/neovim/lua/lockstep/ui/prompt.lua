--- The buffer in which a prompt is written, and the files that go with it.
local task = require('lockstep.task')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local api = vim.api

local namespace = api.nvim_create_namespace('lockstep.attachments')

---@class lockstep.Attachment
---@field buffer integer
---@field uri string
---@field name string
---@field mark? integer An extmark, so that the selection follows later edits.

---@class lockstep.Prompt
---@field project lockstep.Project
---@field buffer integer
---@field attachments lockstep.Attachment[]
---@field queue {message: string, attachments: lockstep.Attachment[]}[] To send after the turn.
---@field private turns_ended? integer When the queue was last looked at.
---@field private session_id? string Whose prompt the buffer holds.
---@field private unsent table<string, string> The prompts of other sessions.
---@field problem? string Why the last prompt was not taken.
local Prompt = {}
Prompt.__index = Prompt

--- The current file, or the lines of it that a command was given.
---@param invocation lockstep.Invocation
---@return lockstep.Attachment?
function Prompt.attachment(invocation)
  local buffer, path = api.nvim_get_current_buf(), api.nvim_buf_get_name(0)
  if vim.bo.buftype ~= '' or not vim.startswith(path, '/') then
    return nil
  end
  local uri = vim.uri_from_fname(path)
  local attachment = { buffer = buffer, uri = uri, name = vim.fs.basename(path) }
  if invocation.range > 0 then
    attachment.name = ('%s:%d-%d'):format(attachment.name, invocation.line1, invocation.line2)
    attachment.mark = api.nvim_buf_set_extmark(buffer, namespace, invocation.line1 - 1, 0, {
      end_row = invocation.line2 - 1,
      end_col = #vim.fn.getline(invocation.line2),
      right_gravity = false,
      end_right_gravity = true,
    })
  end
  return attachment
end

---@param attachment lockstep.Attachment
---@return table
local function context_of(attachment)
  local buffer = attachment.buffer
  -- The file may have been moved since.
  local uri = api.nvim_buf_is_valid(buffer) and vim.uri_from_bufnr(buffer) or attachment.uri
  local item = { uri = uri }
  local mark = attachment.mark
    and api.nvim_buf_is_loaded(buffer)
    and api.nvim_buf_get_extmark_by_id(buffer, namespace, attachment.mark, { details = true })
  if mark and mark[3] then
    item.range = {
      start = { line = mark[1], character = 0 },
      ['end'] = { line = mark[3].end_row + 1, character = 0 },
    }
  end
  return item
end

---@param project lockstep.Project
---@return lockstep.Prompt
function Prompt.new(project)
  local buffer = windows.scratch(project, 'prompt', 'hide')
  local self = setmetatable({ project = project, buffer = buffer }, Prompt)
  self.attachments, self.queue, self.unsent = {}, {}, {}
  local function submit()
    self:submit()
  end
  windows.map(buffer, '<CR>', 'send', submit)
  windows.map(buffer, '<C-s>', 'send', submit, { 'n', 'i' })
  windows.map(buffer, '<C-q>', 'send after the turn', function()
    self:submit(project:busy())
  end, { 'n', 'i' })
  for key, step in pairs({ ['<C-p>'] = 1, ['<C-n>'] = -1 }) do
    windows.map(buffer, key, 'recall a prompt', function()
      self:recall(step)
    end)
  end
  windows.watch(project, buffer, function()
    self:follow_session()
  end)
  windows.map(buffer, '<BS>', 'drop the attachments', function()
    self.attachments = {}
    project.changed()
  end)
  vim.bo[buffer].omnifunc = "v:lua.require'lockstep.commands'.complete_template"
  return self
end

---@param attachment? lockstep.Attachment
function Prompt:attach(attachment)
  local known = vim.iter(self.attachments):any(function(other)
    return attachment ~= nil and other.uri == attachment.uri and other.name == attachment.name
  end)
  if attachment and not known then
    table.insert(self.attachments, attachment)
    self.project.changed()
  end
end

--- Puts a prompt that was not sent before whatever has been written since.
---@private
---@param message string
---@param attachments lockstep.Attachment[]
function Prompt:hand_back(message, attachments)
  self.attachments = vim.list_extend(attachments, self.attachments)
  if api.nvim_buf_is_loaded(self.buffer) then
    local replaced = self:draft() == '' and -1 or 0
    api.nvim_buf_set_lines(self.buffer, 0, replaced, true, text.lines(message))
  end
  self.project.changed()
end

--- Sends a prompt, which during a turn steers it. One that fails goes back into the buffer.
---@param message string
---@param attachments? lockstep.Attachment[] By default, those that have been added.
function Prompt:send(message, attachments)
  if not attachments then
    attachments, self.attachments = self.attachments, {}
  end
  self.problem = nil
  task.run(function()
    local context = #attachments > 0 and vim.tbl_map(context_of, attachments) or nil
    self.project:request('session/prompt', { text = text.valid(message), context = context })
  end, function(problem)
    self.problem = problem
    self:hand_back(message, attachments)
  end)
  self.project.changed()
end

--- Sends the next queued prompt when a turn is complete, and keeps each session's unsent one.
---@package
function Prompt:follow_session()
  local session = self.project.session
  if not session then
    return
  end
  local switched = self.session_id ~= nil and self.session_id ~= session.id
  if #self.queue > 0 and (switched or self.turns_ended ~= session.transcript.turns_ended) then
    self.turns_ended = session.transcript.turns_ended
    if session.transcript.completed and not switched then
      local due = table.remove(self.queue, 1)
      self:send(due.message, due.attachments)
    else
      while #self.queue > 0 do
        local last = table.remove(self.queue)
        self:hand_back(last.message, last.attachments)
      end
    end
  end
  if switched then
    self.unsent[self.session_id] = self:draft()
    api.nvim_buf_set_lines(self.buffer, 0, -1, true, text.lines(self.unsent[session.id] or ''))
  end
  self.session_id = session.id
end

--- Shows an older or a newer prompt of this session. `u` brings back what was there.
---@package
---@param step 1|-1
function Prompt:recall(step)
  local history, session = {}, self.project.session
  for block in vim.iter(session and session.transcript.blocks or {}):rev() do
    local message = block.kind == 'user' and block.data.text
    if type(message) == 'string' and not vim.list_contains(history, message) then
      table.insert(history, message)
    end
  end
  local message = history[vim.fn.index(history, self:draft()) + 1 + step]
  if not message then
    return task.fail('There is no such prompt in this session.')
  end
  api.nvim_buf_set_lines(self.buffer, 0, -1, true, vim.split(message, '\n'))
end

---@return string
function Prompt:draft()
  return table.concat(api.nvim_buf_get_lines(self.buffer, 0, -1, true), '\n')
end

---@param queued? boolean
function Prompt:submit(queued)
  local message = self:draft()
  if not message:find('%S') then
    return
  end
  api.nvim_buf_set_lines(self.buffer, 0, -1, true, {})
  if not queued then
    return self:send(message)
  end
  table.insert(self.queue, { message = message, attachments = self.attachments })
  self.attachments, self.turns_ended = {}, self.project.session.transcript.turns_ended
  self.project.changed()
end

return Prompt
