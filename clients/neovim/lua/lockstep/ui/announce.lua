--- Tells the user what needs an answer, and what has ended out of sight.
local task = require('lockstep.task')
local text = require('lockstep.text')

local levels = vim.log.levels

local M = {}

local message_levels = { levels.ERROR, levels.WARN, levels.INFO }

local endings = { completed = 'has finished', cancelled = 'was cancelled' }

---@param params lsp.ShowMessageParams
function M.message(params)
  task.notify(params.message, message_levels[params.type])
end

--- For an event as it happens, before the session has taken it in.
---@param project lockstep.Project
---@param session lockstep.Session
---@param event {type: string, data: table}
function M.event(project, session, event)
  local background = project.background
  local is_draft = background:is_draft(session)
  local elsewhere = session ~= project.session
    and (is_draft and 'Draft "%s"' or '"%s"'):format(session:name(30))
  if background:is_busy_child(session.id) then
    return -- Its parent asks for it, and reports its end.
  elseif event.type == 'subagent.finished' then
    local child = background.summaries[event.data.sessionId]
    local title = text.one_line(child and child.title or '', 30)
    task.notify(('Sub-agent "%s" %s.'):format(title, endings[event.data.reason] or 'has failed'))
  elseif event.type == 'approval.requested' then
    local asker = elsewhere and elsewhere .. ': ' or ''
    local room = math.max(20, vim.v.echospace - 45 - #asker)
    local title = asker .. text.one_line(text.of(event.data.title), room)
    task.notify(('%s? Answer with :Lockstep approve'):format(title), levels.WARN)
  elseif event.type == 'question.asked' then
    local message = '%s has a question. Answer with :Lockstep answer'
    task.notify(message:format(elsewhere or 'The agent'), levels.WARN)
  elseif event.type == 'turn.finished' and elsewhere then
    if session.role == 'chat' and session.transcript.prompted then
      local ending = endings[event.data.reason] or 'has failed'
      local list = is_draft and 'drafts' or 'sessions'
      task.notify(('%s %s. See :Lockstep %s'):format(elsewhere, ending, list))
    end
  end
end

return M
