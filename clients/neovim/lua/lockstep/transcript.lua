--- A session as the user sees it: a fold over its events and deltas. Knows no server and no window.
local text = require('lockstep.text')

--- Of a running command's output only the end is kept.
local max_live_output = 32 * 1024

---@class lockstep.Block
---@field kind 'user'|'reasoning'|'answer'|'tool'|'approval'|'question'|'notice'|'changes'
---@field data table The data of its event, or what has been streamed so far.
---@field revision integer Goes up with every change.
---@field streaming? boolean
---@field expanded? boolean
---@field output? string A tool's live output.
---@field finished? table The data of a tool's `tool.finished`, or of `question.resolved`.
---@field child_id? string The session of the sub-agent that a tool call started.
---@field decision? string An approval's.
---@field turn_id? string
---@field session_id? string

---@class lockstep.ChangedFile
---@field path string
---@field status 'added'|'modified'|'deleted'|'moved'
---@field from? string
---@field beforeMode? string
---@field afterMode? string
---@field added integer
---@field removed integer

---@class lockstep.Transcript
---@field blocks lockstep.Block[]
---@field approvals lockstep.Block[] Those that wait for an answer, oldest first.
---@field questions lockstep.Block[] Likewise.
---@field usage {input: integer, output: integer, cached: integer}
---@field usage_summary? string The cost so far, and how full the context is.
---@field turn_id? string The running turn.
---@field turns_ended integer
---@field session_id? string
---@field completed? boolean Whether the last turn ended without a cancel or a fault.
---@field prompted? boolean Whether the running turn is the model's, and not an undo or the like.
---@field changed_turn_id? string The last turn in which the agent changed files.
---@field by_command table<string, true> The turns in which a command changed files.
---@field files table<string, lockstep.ChangedFile[]> By turn.
---@field mode? string
---@field model? string
---@field title? string
---@field package merges {turn_id?: string, undone?: boolean}[] A draft's, oldest first.
---@field package calls table<string, lockstep.Block>
---@field package streams table<string, lockstep.Block>
local Transcript = {}
Transcript.__index = Transcript

---@param session_id? string
---@return lockstep.Transcript
function Transcript.new(session_id)
  return setmetatable({
    session_id = session_id,
    blocks = {},
    approvals = {},
    questions = {},
    usage = { input = 0, output = 0, cached = 0 },
    turns_ended = 0,
    by_command = {},
    files = {},
    merges = {},
    calls = {},
    streams = {},
  }, Transcript)
end

---@param block lockstep.Block
---@param fields? table
function Transcript.revise(block, fields)
  for name, value in pairs(fields or {}) do
    block[name] = value
  end
  block.revision = block.revision + 1
end

local revise = Transcript.revise

---@param kind string
---@param data table
---@return lockstep.Block
function Transcript:add(kind, data)
  local block = { kind = kind, data = data, revision = 0, turn_id = self.turn_id }
  block.session_id = self.session_id
  table.insert(self.blocks, block)
  return block
end

---@param level 'info'|'warning'|'error'
---@param message string
function Transcript:notice(level, message)
  self:add('notice', { level = level, message = message })
end

--- Replaces what was streamed with the logged message, or with nothing.
---@param message table
function Transcript:settle(message)
  for _, part in ipairs({ { 'reasoning', message.reasoning }, { 'answer', message.text } }) do
    local block, content = self.streams[part[1]], part[2] or ''
    if block or content ~= '' then
      revise(block or self:add(part[1], {}), { data = { text = content }, streaming = false })
    end
  end
  self.streams = {}
end

--- Also for a turn whose end will never be logged.
---@param completed? boolean
function Transcript:end_turn(completed)
  for _, block in pairs(self.streams) do
    revise(block, { streaming = false })
  end
  self.streams, self.completed, self.turns_ended = {}, completed, self.turns_ended + 1
  for _, approval in ipairs(self.approvals) do
    revise(approval, { decision = 'cancelled' })
  end
  for _, question in ipairs(self.questions) do
    revise(question, { finished = { outcome = 'cancelled' } })
  end
  self.approvals, self.questions, self.turn_id, self.prompted = {}, {}, nil, false
end

---@param delta {kind: string, text: string, callId?: string}
function Transcript:stream(delta)
  local call = self.calls[delta.callId]
  if delta.kind == 'output' and call then
    revise(call, { output = ((call.output or '') .. delta.text):sub(-max_live_output) })
  elseif delta.kind == 'text' or delta.kind == 'reasoning' then
    local kind = delta.kind == 'text' and 'answer' or 'reasoning'
    local block = self.streams[kind] or self:add(kind, { text = '' })
    self.streams[kind], block.data.text = block, block.data.text .. delta.text
    revise(block, { streaming = true })
  end
end

--- The turn of a draft's last merge that has not been undone.
---@return string?
function Transcript:last_merge()
  local merge = vim.iter(self.merges):rfind(function(candidate)
    return not candidate.undone
  end)
  return merge and merge.turn_id
end

---@type table<string, fun(self: lockstep.Transcript, data: table, turn_id?: string)>
local on = {}

on['session.configured'] = function(self, data)
  self.mode, self.model, self.title = data.mode, data.model, data.title
end

on['turn.started'] = function(self, _, turn_id)
  self.turn_id = turn_id
end

on['user.message'] = function(self, data)
  self:add('user', data)
  self.prompted = true
end

on['model.message'] = Transcript.settle

on['model.usage'] = function(self, data)
  self.usage_summary = data.summary
  for name, total in pairs(self.usage) do
    self.usage[name] = total + (data[name] or 0)
  end
end

on['tool.requested'] = function(self, data)
  self.calls[data.callId] = self:add('tool', data)
end

on['tool.finished'] = function(self, data)
  local call = self.calls[data.callId]
  if call then
    call.output = nil
    revise(call, { finished = data })
  end
end

on['subagent.started'] = function(self, data)
  if self.calls[data.callId] then
    revise(self.calls[data.callId], { child_id = data.sessionId })
  end
end

on['draft.merged'] = function(self, data, turn_id)
  self.merges[#self.merges + 1] = #data.files > 0 and { turn_id = turn_id } or nil
  self:notice(#data.conflicts > 0 and 'warning' or 'info', data.message)
end

on['draft.caughtUp'] = function(self, data)
  self:notice(#data.conflicts > 0 and 'warning' or 'info', data.message)
end

on['draft.discarded'] = function(self)
  self:notice('info', 'This draft was discarded.')
end

on['approval.requested'] = function(self, data)
  table.insert(self.approvals, self:add('approval', data))
end

on['approval.resolved'] = function(self, data)
  for index, approval in ipairs(self.approvals) do
    if approval.data.approvalId == data.approvalId then
      revise(table.remove(self.approvals, index), { decision = data.decision })
      return
    end
  end
end

on['question.asked'] = function(self, data)
  table.insert(self.questions, self:add('question', data))
end

on['question.resolved'] = function(self, data)
  for index, question in ipairs(self.questions) do
    if question.data.questionId == data.questionId then
      return revise(table.remove(self.questions, index), { finished = data })
    end
  end
end

on['files.changed'] = function(self, data, turn_id)
  if turn_id and data.origin ~= 'undo' then
    self.changed_turn_id = turn_id
    self.by_command[turn_id] = self.by_command[turn_id] or data.origin ~= 'patch' or nil
  end
end

on['command.finished'] = function(self, data)
  local ending = data.exitCode and 'exit ' .. data.exitCode or data.outcome
  self:notice('info', ('Background command %s ended: %s.'):format(data.handle, ending))
end

on['network.decided'] = function(self, data)
  if not data.allowed then
    self:notice('warning', ('Blocked a connection to %s:%s.'):format(data.host, data.port))
  end
end

on['notice'] = function(self, data)
  if data.retry then
    self:settle({})
  end
  self:add('notice', data)
end

on['context.compacted'] = function(self)
  self:notice('info', 'Earlier messages were summarised to make room.')
end

on['review.undone'] = function(self, data)
  for _, merge in ipairs(self.merges) do
    if merge.turn_id == data.turnId then
      merge.undone = data.action == 'undo' and #(data.conflicts or {}) == 0
    end
  end
  local verb = data.action == 'redo' and 'Redid' or 'Undid'
  if #(data.files or {}) > 0 then
    self:notice('info', ('%s changes to %s.'):format(verb, table.concat(data.files, ', ')))
  end
end

on['turn.finished'] = function(self, data, turn_id)
  if data.reason == 'cancelled' then
    self:notice('warning', 'Cancelled.')
  elseif data.reason ~= 'completed' then
    self:notice('error', data.error and text.of(data.error.message) or 'The turn failed.')
  end
  if turn_id and turn_id == self.changed_turn_id and #(data.files or {}) > 0 then
    self.files[turn_id] = data.files
    self:add('changes', { files = data.files, count = #data.files + (data.moreFiles or 0) })
  end
  self:end_turn(data.reason == 'completed')
end

---@param event lockstep.Event
function Transcript:apply(event)
  if on[event.type] then
    on[event.type](self, event.data or {}, event.turnId)
  end
end

return Transcript
