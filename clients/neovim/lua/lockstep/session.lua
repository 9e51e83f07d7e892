--- A session's events in order, each once, whether they come live or from its log.
local Transcript = require('lockstep.transcript')
local text = require('lockstep.text')

---@class lockstep.Event
---@field seq integer
---@field type string
---@field turnId? string
---@field data table

---@class lockstep.Session
---@field id string
---@field transcript lockstep.Transcript
---@field role? 'chat'|'rewrite' None while its events only pass by, as for an undo of old marks.
---@field is_new? boolean Whether it was made here with nothing in it.
---@field loading? boolean
---@field private seq integer The last event applied.
---@field private early table<integer, lockstep.Event> Live events that overtook a page of the log.
local Session = {}
Session.__index = Session

---@param id string
---@return lockstep.Session
function Session.new(id)
  return setmetatable({ id = id, transcript = Transcript.new(id), seq = 0, early = {} }, Session)
end

---@param event lockstep.Event
function Session:receive(event)
  if event.seq > self.seq then
    self.early[event.seq] = event
  end
  while self.early[self.seq + 1] do
    self.seq = self.seq + 1
    local due = self.early[self.seq]
    self.early[self.seq] = nil
    self.transcript:apply(due)
  end
end

--- Its title, or else the start of its first prompt.
---@param bytes integer
---@return string
function Session:name(bytes)
  local title = self.transcript.title or ''
  local first = title == '' and vim.iter(self.transcript.blocks):find(function(block)
    return block.kind == 'user'
  end)
  return text.one_line(first and text.of(first.data.text) or title, bytes)
end

---@return 'waiting'|'working'|'idle'
function Session:state()
  local transcript = self.transcript
  if #transcript.approvals + #transcript.questions > 0 then
    return 'waiting'
  end
  return transcript.turn_id and 'working' or 'idle'
end

--- Joins the session, whichever window holds it, and reads its log from the start.
---@async
---@param server lockstep.Server
---@return lockstep.Failure?
function Session:load(server)
  local attaches = vim.list_contains(server.methods, 'session/attach')
  local method = attaches and 'session/attach' or 'session/load'
  local page, failure
  self.transcript, self.seq, self.early, self.loading = Transcript.new(self.id), 0, {}, true
  repeat
    page, failure = server:try(method, { sessionId = self.id, afterSeq = self.seq })
    for _, entry in ipairs(page and page.events or {}) do
      -- An old log's events lack some fields, which the server works out as it reads them.
      entry.event.data = vim.tbl_extend('force', entry.event.data or {}, entry.derived or {})
      self:receive(entry.event)
    end
  until failure or not page.more
  self.loading = false
  return failure
end

return Session
