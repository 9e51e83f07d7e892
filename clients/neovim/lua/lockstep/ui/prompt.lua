--- The buffer in which a prompt is written. It shows the current session's unsent text.
local Unsent = require('lockstep.unsent')
local completion = require('lockstep.ui.completion')
local context = require('lockstep.context')
local drafts = require('lockstep.ui.drafts')
local images = require('lockstep.images')
local store = require('lockstep.store')
local task = require('lockstep.task')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local api = vim.api

local max_history, max_history_bytes = 100, 16 * 1024

---@class lockstep.Prompt
---@field project lockstep.Project
---@field buffer integer
---@field unsent lockstep.Unsent The one that the buffer shows.
---@field problem? string Why the last prompt was not taken.
---@field private all_unsent table<lockstep.Unsent, true> All that have been shown.
local Prompt = {}
Prompt.__index = Prompt

---@type table<integer, lockstep.Prompt>
local prompts = {}

--- A terminal reports a dropped file by pasting its path.
local function accept_dropped_images()
  local paste = vim.paste
  ---@diagnostic disable-next-line: duplicate-set-field
  vim.paste = function(lines, phase)
    local prompt = phase <= 1 and vim.fn.mode() ~= 'c' and prompts[api.nvim_get_current_buf()]
    local paths = prompt and images.dropped(table.concat(lines, '\n'))
    for _, path in ipairs(paths or {}) do
      task.run(function()
        assert(prompt):attach(images.from_file(path))
      end)
    end
    return paste(paths and { '' } or lines, phase)
  end
end

---@param project lockstep.Project
---@return lockstep.Prompt
function Prompt.new(project)
  local buffer = windows.scratch(project, 'prompt', 'hide')
  local self = setmetatable({ project = project, buffer = buffer, all_unsent = {} }, Prompt)
  if not next(prompts) then
    accept_dropped_images()
  end
  prompts[buffer] = self
  self:show(Unsent.load(project.root, project.session and project.session.id))
  self:map_keys()
  completion.attach(project, buffer)
  windows.watch(project, buffer, function()
    self:follow_session()
    self:send_queued()
  end)
  local save_soon = task.throttled(300, function()
    self:save()
  end)
  api.nvim_buf_attach(buffer, false, { on_lines = save_soon })
  api.nvim_create_autocmd('BufUnload', {
    buffer = buffer,
    callback = function()
      self:save()
    end,
  })
  return self
end

---@private
function Prompt:map_keys()
  local buffer = self.buffer
  local function submit()
    self:submit()
  end
  windows.map(buffer, '<CR>', 'send', submit)
  windows.map(buffer, '<C-s>', 'send', submit, { 'n', 'i' })
  windows.map(buffer, '<C-q>', 'send after the turn', function()
    self:submit(self.project:busy() and 'queue' or nil)
  end, { 'n', 'i' })
  windows.map(buffer, '<M-d>', 'send to a new draft', function()
    self:submit('draft')
  end, { 'n', 'i' })
  windows.map(buffer, '<M-v>', "attach the clipboard's image", function()
    self:attach(images.from_clipboard())
  end, { 'n', 'i' })
  for key, step in pairs({ ['<C-p>'] = 1, ['<C-n>'] = -1 }) do
    windows.map(buffer, key, 'recall a prompt', function()
      self:recall(step)
    end)
  end
  windows.map(buffer, '<BS>', 'drop the attachments', function()
    self.unsent.attachments = {}
    self:save()
    self.project.changed()
  end)
end

---@private
---@return string
function Prompt:text()
  return table.concat(api.nvim_buf_get_lines(self.buffer, 0, -1, true), '\n')
end

---@private
---@param content string
function Prompt:set_text(content)
  if api.nvim_buf_is_loaded(self.buffer) and content ~= self:text() then
    completion.close(self.buffer)
    api.nvim_buf_set_lines(self.buffer, 0, -1, true, vim.split(content, '\n', { plain = true }))
  end
end

---@package
function Prompt:save()
  if api.nvim_buf_is_loaded(self.buffer) then
    self.unsent.text = text.valid(self:text())
    if self.unsent.set_aside == self.unsent.text then
      self.unsent.set_aside = nil
    end
    self.unsent:save()
  end
end

---@private
---@param unsent lockstep.Unsent
function Prompt:show(unsent)
  self.unsent, self.all_unsent[unsent], self.problem = unsent, true, nil
  -- So that `u` cannot bring another session's text here.
  local levels = vim.bo[self.buffer].undolevels
  vim.bo[self.buffer].undolevels = -1
  self:set_text(unsent.text)
  vim.bo[self.buffer].undolevels = levels
end

--- Puts the text away if the session has changed, and shows that session's.
function Prompt:follow_session()
  local root, session = self.project.root, self.project.session
  local id = session and session.id
  if self.unsent.session_id == id then
    return
  end
  self:save()
  local known = {}
  for unsent in pairs(self.all_unsent) do
    known[unsent.session_id or ''] = unsent
  end
  local unsent = known[id or '']
  if not unsent and session and session.is_new then
    unsent = known[''] or Unsent.load(root)
    unsent:assign(session.id)
  end
  if unsent ~= self.unsent then
    self:show(unsent or Unsent.load(root, id))
  end
end

---@param attachment lockstep.Attachment
function Prompt:attach(attachment)
  self:follow_session()
  local known = vim.iter(self.unsent.attachments):any(function(other)
    return other.name == attachment.name and vim.deep_equal(other.item, attachment.item)
  end)
  if not known then
    table.insert(self.unsent.attachments, attachment)
    self:save()
    self.project.changed()
  end
end

--- Puts a message back for editing, before whatever has been written since.
---@param message lockstep.Message
---@param unsent? lockstep.Unsent By default, the current session's.
function Prompt:hand_back(message, unsent)
  self:follow_session()
  self:save()
  unsent = unsent or self.unsent
  unsent:prepend(message)
  unsent:save()
  self:set_text(self.unsent.text)
  self.project.changed()
end

---@private
---@param message string
function Prompt:remember(message)
  local history = vim.tbl_filter(function(other)
    return other ~= message
  end, store.read(self.project.root, 'history.json'))
  table.insert(history, 1, message)
  if #message <= max_history_bytes then
    store.write(self.project.root, 'history.json', vim.list_slice(history, 1, max_history))
  end
end

--- One that fails goes back to be edited.
---@private
---@param message lockstep.Message
---@param unsent lockstep.Unsent
---@param session_id? string By default, the current session, once it has been opened.
---@param as_draft? boolean Whether it goes to a new draft instead.
function Prompt:deliver(message, unsent, session_id, as_draft)
  self.problem = nil
  task.run(function()
    local params = { sessionId = session_id, text = text.valid(message.text), mentions = true }
    self:remember(params.text)
    params.context = #message.attachments > 0 and context.items(message.attachments) or nil
    if not as_draft then
      self.project:request('session/prompt', params)
    elseif not drafts.start(self.project, params) then
      self:hand_back(message, unsent)
    end
  end, function(problem)
    self:hand_back(message, unsent)
    if as_draft then
      task.notify('The draft was not started. ' .. problem, vim.log.levels.ERROR)
    elseif unsent == self.unsent then
      self.problem = problem
    else
      task.notify('A prompt for another session was not sent. ' .. problem, vim.log.levels.ERROR)
    end
  end)
  self.project.changed()
end

---@private
---@param content string
---@return lockstep.Message
function Prompt:take_attachments(content)
  local message = { text = content, attachments = self.unsent.attachments }
  self.unsent.attachments = {}
  return message
end

--- Sends a prompt with what has been attached. During a turn, that steers it.
---@param content string
---@param as_draft? boolean
function Prompt:send(content, as_draft)
  self:follow_session()
  local message = self:take_attachments(content)
  self:save()
  self:deliver(message, self.unsent, nil, as_draft)
end

--- Sends each session's next queued prompt when its turn is complete.
---@package
function Prompt:send_queued()
  for _, unsent in ipairs(vim.tbl_keys(self.all_unsent)) do
    local awaited = #unsent.queue > 0 and unsent.awaited
    if awaited and awaited.turns_ended ~= awaited.transcript.turns_ended then
      awaited.turns_ended = awaited.transcript.turns_ended
      if awaited.transcript.completed then
        self:deliver(table.remove(unsent.queue, 1), unsent, unsent.session_id)
        unsent:save()
      end
      while #unsent.queue > 0 and not awaited.transcript.completed do
        self:hand_back(table.remove(unsent.queue), unsent)
      end
    end
  end
end

--- Shows an older or a newer prompt: this session's, then the project's. What was being written
--- comes after the newest, and returns when a recalled one is sent.
---@package
---@param step 1|-1
function Prompt:recall(step)
  local all, history, session = {}, {}, self.project.session
  for block in vim.iter(session and session.transcript.blocks or {}):rev() do
    all[#all + 1] = block.kind == 'user' and block.data.text or nil
  end
  for _, message in ipairs(vim.list_extend(all, store.read(self.project.root, 'history.json'))) do
    if type(message) == 'string' and not vim.list_contains(history, message) then
      table.insert(history, message)
    end
  end
  local unsent, shown = self.unsent, text.valid(self:text())
  local index = vim.fn.index(history, shown) + 1
  local message = index + step == 0 and (unsent.set_aside or '') or history[index + step]
  if not message then
    task.fail(('There is no %s prompt.'):format(step > 0 and 'older' or 'newer'))
  elseif index == 0 and shown:find('%S') and shown ~= unsent.set_aside then
    unsent.set_aside = (unsent.set_aside and unsent.set_aside .. '\n' or '') .. shown
  end
  self:set_text(message)
  self:save()
end

---@param way? 'queue'|'draft'
function Prompt:submit(way)
  local content = self:text()
  if not content:find('%S') then
    return
  end
  self:save()
  self:set_text(self.unsent.set_aside or '')
  if way ~= 'queue' then
    return self:send(content, way == 'draft')
  end
  self:follow_session()
  local transcript = self.project.session.transcript
  table.insert(self.unsent.queue, self:take_attachments(content))
  self.unsent.awaited = { transcript = transcript, turns_ended = transcript.turns_ended }
  self:save()
  self.project.changed()
end

return Prompt
