--- Choosing a session, a model or a mode, with whatever provides `vim.ui.select`.
local Unsent = require('lockstep.unsent')
local task = require('lockstep.task')
local text = require('lockstep.text')

local M = {}

M.modes = { 'auto', 'ask', 'plan' }

local mode_descriptions = {
  auto = 'only extra permissions ask',
  ask = 'edits and commands ask',
  plan = 'nothing is written',
}

local states = { waiting = '? waiting', working = '• working' }

--- Lists those that wait first, then those that work, and otherwise the latest first.
---@async
---@param project lockstep.Project
---@return string? id
function M.session(project)
  local all, sessions = project:connect():request('session/list', vim.empty_dict()).sessions, {}
  for _, state in ipairs({ 'waiting', 'working', 'idle' }) do
    vim.list_extend(sessions, vim.tbl_filter(function(session)
      return (states[session.state] and session.state or 'idle') == state and not session.kind
    end, all))
  end
  if #sessions == 0 then
    return task.notify('This project has no sessions yet.')
  end
  local chosen = task.select(sessions, 'Session', function(session)
    local state = states[session.state] and states[session.state] .. ' '
    local title, notes = session.title ~= '' and text.one_line(session.title, 80), {}
    notes[1] = project.session and project.session.id == session.sessionId and 'current' or nil
    notes[#notes + 1] = session.held and 'in another window' or nil
    notes[#notes + 1] = Unsent.exists(project.root, session.sessionId) and 'unsent prompt' or nil
    return ('%s  %s%s'):format(
      state or text.of(session.updatedAt):sub(1, 10),
      title or '(untitled)',
      #notes > 0 and ('  (%s)'):format(table.concat(notes, ', ')) or ''
    )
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
