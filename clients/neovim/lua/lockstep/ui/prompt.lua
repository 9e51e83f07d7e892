--- The buffer in which a prompt is written. It shows the current session's draft.
local Draft = require('lockstep.draft')
local completion = require('lockstep.ui.completion')
local context = require('lockstep.context')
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
---@field draft lockstep.Draft The one that the buffer shows.
---@field problem? string Why the last prompt was not taken.
---@field private drafts table<lockstep.Draft, true> All that have been shown.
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
  local self = setmetatable({ project = project, buffer = buffer, drafts = {} }, Prompt)
  if not next(prompts) then
    accept_dropped_images()
  end
  prompts[buffer] = self
  self:show(Draft.load(project.root, project.session and project.session.id))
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
    self:submit(self.project:busy())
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
    self.draft.attachments = {}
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
    self.draft.text = text.valid(self:text())
    if self.draft.set_aside == self.draft.text then
      self.draft.set_aside = nil
    end
    self.draft:save()
  end
end

---@private
---@param draft lockstep.Draft
function Prompt:show(draft)
  self.draft, self.drafts[draft], self.problem = draft, true, nil
  -- So that `u` cannot bring another session's text here.
  local levels = vim.bo[self.buffer].undolevels
  vim.bo[self.buffer].undolevels = -1
  self:set_text(draft.text)
  vim.bo[self.buffer].undolevels = levels
end

--- Puts the draft away if the session has changed, and shows that session's.
function Prompt:follow_session()
  local root, session = self.project.root, self.project.session
  local id = session and session.id
  if self.draft.session_id == id then
    return
  end
  self:save()
  local known = {}
  for draft in pairs(self.drafts) do
    known[draft.session_id or ''] = draft
  end
  local draft = known[id or '']
  if not draft and session and session.is_new then
    draft = known[''] or Draft.load(root)
    draft:assign(session.id)
  end
  if draft ~= self.draft then
    self:show(draft or Draft.load(root, id))
  end
end

---@param attachment lockstep.Attachment
function Prompt:attach(attachment)
  self:follow_session()
  local known = vim.iter(self.draft.attachments):any(function(other)
    return other.name == attachment.name and vim.deep_equal(other.item, attachment.item)
  end)
  if not known then
    table.insert(self.draft.attachments, attachment)
    self:save()
    self.project.changed()
  end
end

--- Puts a message back for editing, before whatever has been written since.
---@param message lockstep.Message
---@param draft? lockstep.Draft By default, the current session's.
function Prompt:hand_back(message, draft)
  self:follow_session()
  self:save()
  draft = draft or self.draft
  draft:prepend(message)
  draft:save()
  self:set_text(self.draft.text)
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

--- One that fails goes back into its draft.
---@private
---@param message lockstep.Message
---@param draft lockstep.Draft
---@param session_id? string By default, the current session, once it has been opened.
function Prompt:deliver(message, draft, session_id)
  self.problem = nil
  task.run(function()
    local params = { sessionId = session_id, text = text.valid(message.text), mentions = true }
    self:remember(params.text)
    params.context = #message.attachments > 0 and context.items(message.attachments) or nil
    self.project:request('session/prompt', params)
  end, function(problem)
    self:hand_back(message, draft)
    if draft == self.draft then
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
  local message = { text = content, attachments = self.draft.attachments }
  self.draft.attachments = {}
  return message
end

--- Sends a prompt with what has been attached. During a turn, that steers it.
---@param content string
function Prompt:send(content)
  self:follow_session()
  local message = self:take_attachments(content)
  self:save()
  self:deliver(message, self.draft)
end

--- Sends each session's next queued prompt when its turn is complete.
---@package
function Prompt:send_queued()
  for _, draft in ipairs(vim.tbl_keys(self.drafts)) do
    local awaited = #draft.queue > 0 and draft.awaited
    if awaited and awaited.turns_ended ~= awaited.transcript.turns_ended then
      awaited.turns_ended = awaited.transcript.turns_ended
      if awaited.transcript.completed then
        self:deliver(table.remove(draft.queue, 1), draft, draft.session_id)
        draft:save()
      end
      while #draft.queue > 0 and not awaited.transcript.completed do
        self:hand_back(table.remove(draft.queue), draft)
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
  local draft, shown = self.draft, text.valid(self:text())
  local index = vim.fn.index(history, shown) + 1
  local message = index + step == 0 and (draft.set_aside or '') or history[index + step]
  if not message then
    task.fail(('There is no %s prompt.'):format(step > 0 and 'older' or 'newer'))
  elseif index == 0 and shown:find('%S') and shown ~= draft.set_aside then
    draft.set_aside = (draft.set_aside and draft.set_aside .. '\n' or '') .. shown
  end
  self:set_text(message)
  self:save()
end

---@param queued? boolean
function Prompt:submit(queued)
  local content = self:text()
  if not content:find('%S') then
    return
  end
  self:save()
  self:set_text(self.draft.set_aside or '')
  if not queued then
    return self:send(content)
  end
  self:follow_session()
  local transcript = self.project.session.transcript
  table.insert(self.draft.queue, self:take_attachments(content))
  self.draft.awaited = { transcript = transcript, turns_ended = transcript.turns_ended }
  self:save()
  self.project.changed()
end

return Prompt
