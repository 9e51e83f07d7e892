--- A session's events in order, each once, whether they come live or from its log.
local Transcript = require('lockstep.transcript')

---@class lockstep.Event
---@field seq integer
---@field type string
---@field turnId? string
---@field data table

---@class lockstep.Session
---@field id string
---@field transcript lockstep.Transcript
---@field private seq integer The last event applied.
---@field private early table<integer, lockstep.Event> Live events that overtook a page of the log.
local Session = {}
Session.__index = Session

---@param id string
---@return lockstep.Session
function Session.new(id)
  return setmetatable({ id = id, transcript = Transcript.new(), seq = 0, early = {} }, Session)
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

--- Takes the session's lock and catches up with its log.
---@async
---@param server lockstep.Server
---@return lockstep.Failure?
function Session:load(server)
  local page, failure
  repeat
    page, failure = server:try('session/load', { sessionId = self.id, afterSeq = self.seq })
    for _, entry in ipairs(page and page.events or {}) do
      -- An old log's events lack some fields, which the server works out as it reads them.
      entry.event.data = vim.tbl_extend('force', entry.event.data or {}, entry.derived or {})
      self:receive(entry.event)
    end
  until failure or not page.more
  return failure
end

return Session
