--- Choosing a session, a model or a mode, with whatever provides `vim.ui.select`.
local task = require('lockstep.task')
local text = require('lockstep.text')

local M = {}

M.modes = { 'auto', 'ask', 'plan' }

local mode_descriptions = {
  auto = 'only extra permissions ask',
  ask = 'edits and commands ask',
  plan = 'nothing is written',
}

---@async
---@param project lockstep.Project
---@return string? id
function M.session(project)
  local sessions = project:connect():request('session/list', vim.empty_dict()).sessions
  if #sessions == 0 then
    return task.notify('This project has no sessions yet.')
  end
  local chosen = task.select(sessions, 'Session', function(session)
    local day = text.of(session.updatedAt):sub(1, 10)
    local title = session.title ~= '' and text.one_line(session.title, 80) or '(untitled)'
    local is_current = project.session and project.session.id == session.sessionId
    return ('%s  %s%s'):format(day, title, is_current and '  (current)' or '')
  end)
  return chosen and chosen.sessionId
end

---@async
---@param project lockstep.Project
---@return string?
function M.model(project)
  local listing = project:connect():request('model/list', vim.empty_dict())
  project.models = vim.tbl_map(function(model)
    return model.id
  end, listing.models)
  for _, problem in ipairs(listing.errors or {}) do
    task.notify(problem, vim.log.levels.WARN)
  end
  if #project.models == 0 then
    task.fail('No provider lists a model. Set one up with :Lockstep login.')
  end
  return task.select(project.models, 'Model', text.one_line)
end

---@async
---@return string?
function M.mode()
  return task.select(M.modes, 'Mode', function(mode)
    return ('%-5s %s'):format(mode, mode_descriptions[mode])
  end)
end

return M
