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
  local self = setmetatable({ project = project, buffer = buffer, attachments = {} }, Prompt)
  local function submit()
    self:submit()
  end
  windows.map(buffer, '<CR>', 'send', submit)
  windows.map(buffer, '<C-s>', 'send', submit, { 'n', 'i' })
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

--- Sends a prompt, which during a turn steers it. One that fails goes back into the buffer.
---@param message string
function Prompt:send(message)
  local attachments = self.attachments
  self.attachments, self.problem = {}, nil
  task.run(function()
    local context = #attachments > 0 and vim.tbl_map(context_of, attachments) or nil
    self.project:request('session/prompt', { text = text.valid(message), context = context })
  end, function(problem)
    self.attachments = vim.list_extend(attachments, self.attachments)
    if api.nvim_buf_is_loaded(self.buffer) then
      local replaced = self:draft() == '' and -1 or 0
      api.nvim_buf_set_lines(self.buffer, 0, replaced, true, text.lines(message))
    end
    self.problem = problem
    self.project.changed()
  end)
  self.project.changed()
end

---@return string
function Prompt:draft()
  return table.concat(api.nvim_buf_get_lines(self.buffer, 0, -1, true), '\n')
end

function Prompt:submit()
  local message = self:draft()
  if message:find('%S') then
    api.nvim_buf_set_lines(self.buffer, 0, -1, true, {})
    self:send(message)
  end
end

return Prompt
