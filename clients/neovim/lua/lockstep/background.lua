--- A project's drafts and sub-agents, which work beside the session that the chat shows.
local task = require('lockstep.task')
local text = require('lockstep.text')

--- An item of `session/list`.
---@class lockstep.Summary
---@field sessionId string
---@field title string
---@field state? 'working'|'waiting'|'idle'|'unknown' The last if its process has not answered.
---@field updatedAt? string
---@field held? boolean
---@field kind? 'rewrite'|'subagent'
---@field parentId? string
---@field draft? {state: 'open'|'merged'|'discarded', target?: string}

---@class lockstep.Background
---@field summaries table<string, lockstep.Summary> By id, as last listed.
---@field refresh fun() Has them listed again soon.
---@field private ask_again fun() After a while, for a process that has not answered.
---@field private project lockstep.Project
---@field private children table<string, string> The session of each running `delegate` call.
---@field private asked integer How many listings there have been.
---@field private answered integer The one that `summaries` is from.
---@field private steps table<string, string> What each session did last.
local Background = {}
Background.__index = Background

---@param project lockstep.Project
---@return lockstep.Background
function Background.new(project)
  local self = setmetatable({ project = project, summaries = {} }, Background)
  self.children, self.steps, self.asked, self.answered = {}, {}, 0, 0
  self.refresh = task.throttled(100, function()
    if project.state == 'running' then
      -- A server that has gone says so itself.
      task.run(function()
        self:list()
      end, function() end)
    end
  end)
  self.ask_again = task.throttled(2000, self.refresh)
  return self
end

--- The sessions that a user may turn to, the latest first, with sub-agents after their parent.
---@async
---@return lockstep.Summary[]
function Background:list()
  self.asked = self.asked + 1
  local number = self.asked
  local all = self.project:connect():request('session/list', vim.empty_dict()).sessions
  local listed, summaries = {}, {}
  for _, summary in ipairs(all) do
    local discarded = summary.draft and summary.draft.state == 'discarded'
    -- A sub-agent may be listed before its turn has begun.
    if summary.state == 'idle' and self:is_busy_child(summary.sessionId) then
      summary.state = 'working'
    end
    summaries[summary.sessionId] = Background.label(summary) and summary or nil
    if summaries[summary.sessionId] and summary.state == 'unknown' then
      self.ask_again()
    end
    listed[#listed + 1] = summary.kind ~= 'rewrite' and not discarded and summary or nil
  end
  -- Answers may overtake each other.
  if number > self.answered then
    self.summaries, self.answered = summaries, number
    self.project.changed()
  end
  return listed
end

---@param session? lockstep.Session
---@return boolean
function Background:is_draft(session)
  local summary = session and self.summaries[session.id]
  return summary ~= nil and summary.draft ~= nil
end

--- Whether the session is a sub-agent whose parent still waits for it.
---@param id string
---@return boolean
function Background:is_busy_child(id)
  return vim.list_contains(vim.tbl_values(self.children), id)
end

--- Sub-agents end with their server, which may not have said so.
function Background:forget_server()
  self.children, self.steps = {}, {}
end

--- Such as `draft on big`, `merged draft` or `sub-agent`.
---@param summary lockstep.Summary
---@return string?
function Background.label(summary)
  local draft, is_child = summary.draft, summary.kind == 'subagent'
  if not draft then
    return is_child and 'sub-agent' or nil
  end
  return (draft.state ~= 'open' and draft.state .. ' ' or '')
    .. (is_child and "sub-agent's draft" or 'draft')
    .. (draft.target and ' on ' .. text.one_line(draft.target) or '')
end

---@param summary lockstep.Summary
---@return string? step The last one, while it works.
function Background:step(summary)
  return summary.state == 'working' and self.steps[summary.sessionId] or nil
end

---@param session_id string
---@param event lockstep.Event
function Background:on_event(session_id, event)
  local data = event.data or {}
  if event.type == 'subagent.started' then
    self.children[session_id .. data.callId] = data.sessionId
    local child = { sessionId = data.sessionId, title = text.of(data.title), kind = 'subagent' }
    self.summaries[data.sessionId] = self.summaries[data.sessionId] or child
  elseif event.type == 'subagent.finished' then
    self.children[session_id .. data.callId] = nil
  elseif event.type == 'tool.requested' or event.type == 'notice' then
    self.steps[session_id] = text.one_line(text.of(data.title or data.message or data.name), 60)
  elseif event.type == 'turn.finished' then
    self.steps[session_id] = nil
  end
  if event.type:find('^subagent%.') or event.type:find('^draft%.') then
    self.refresh()
  end
end

--- A sub-agent's steps arrive as the output of its parent's call.
---@param delta {sessionId: string, callId?: string, text: string}
function Background:on_delta(delta)
  local child = delta.callId and self.children[delta.sessionId .. delta.callId]
  if child and delta.text:find('%S') then
    local lines = text.lines(delta.text)
    self.steps[child] = text.one_line(lines[#lines], 60)
    if self.summaries[child] then
      self.summaries[child].state = 'working'
    end
  end
end

---@param news {sessionId: string, state: 'working'|'waiting'|'idle'} Of `session/state`.
function Background:on_state(news)
  local summary = self.summaries[news.sessionId]
  if summary then
    summary.state = news.state
    self.refresh()
  end
end

return Background
