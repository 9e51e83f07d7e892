--- What has been written for one session and not yet sent. It outlasts Neovim.
local context = require('lockstep.context')
local store = require('lockstep.store')

--- Stands for the session's id while there is no session.
local no_session = 'new'

---@class lockstep.Message
---@field text string
---@field attachments lockstep.Attachment[]

---@class lockstep.Unsent: lockstep.Message
---@field session_id? string
---@field set_aside? string What was being written when an earlier prompt was recalled.
---@field queue lockstep.Message[] To send after the turn.
---@field awaited? {transcript: lockstep.Transcript, turns_ended: integer} That turn.
---@field private root string
---@field private stored lockstep.Message As last read or written.
local Unsent = {}
Unsent.__index = Unsent

---@param part 'prompt'|'context'
---@param session_id? string
local function file_name(part, session_id)
  return ('%s-%s.json'):format(part, session_id or no_session)
end

---@param root string
---@param session_id string
---@return boolean
function Unsent.exists(root, session_id)
  return store.has(root, file_name('prompt', session_id))
end

---@param root string
---@param session_id? string
---@return lockstep.Unsent
function Unsent.load(root, session_id)
  local self = setmetatable({ root = root, session_id = session_id, queue = {} }, Unsent)
  self.text = tostring(store.read(root, file_name('prompt', session_id)).text or '')
  self.attachments = context.from_items(store.read(root, file_name('context', session_id)))
  self.stored = self:whole()
  return self
end

--- The queue and the text as one message, since no turn is running after a restart.
---@private
---@return lockstep.Message
function Unsent:whole()
  local texts, attachments = {}, {}
  for _, message in ipairs(vim.list_extend(vim.list_slice(self.queue), { self })) do
    texts[#texts + 1] = message == self and self.set_aside or nil
    texts[#texts + 1] = message.text ~= '' and message.text or nil
    vim.list_extend(attachments, message.attachments)
  end
  return { text = table.concat(texts, '\n'), attachments = attachments }
end

--- Writes only what has changed here: images are large, and another Neovim may have some too.
function Unsent:save()
  local whole = self:whole()
  if whole.text ~= self.stored.text then
    local content = whole.text:find('%S') and { text = whole.text } or {}
    store.write(self.root, file_name('prompt', self.session_id), content)
  end
  if not vim.deep_equal(whole.attachments, self.stored.attachments) then
    store.write(self.root, file_name('context', self.session_id), context.items(whole.attachments))
  end
  self.stored = whole
end

--- Hands what was written before there was a session to the one that has been made.
---@param session_id string
function Unsent:assign(session_id)
  store.write(self.root, file_name('prompt'), {})
  store.write(self.root, file_name('context'), {})
  self.session_id, self.stored = session_id, { text = '', attachments = {} }
  self:save()
end

--- Puts a message that was not sent before whatever has been written since.
---@param message lockstep.Message
function Unsent:prepend(message)
  self.text = message.text .. (self.text ~= '' and '\n' .. self.text or '')
  self.attachments = vim.list_extend(vim.list_slice(message.attachments), self.attachments)
end

return Unsent
