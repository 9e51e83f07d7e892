--- Choosing a session, a model or a mode, with whatever provides `vim.ui.select`.
local Background = require('lockstep.background')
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

local states = { waiting = '? waiting', working = '• working', unknown = '  unknown' }

---@param project lockstep.Project
---@param session lockstep.Summary
---@return string
local function describe(project, session)
  local state = states[session.state] and states[session.state] .. ' '
  local title, notes = session.title ~= '' and text.one_line(session.title, 80), {}
  notes[1] = Background.label(session)
  notes[#notes + 1] = project.background:step(session)
  notes[#notes + 1] = (project.session or {}).id == session.sessionId and 'current' or nil
  notes[#notes + 1] = session.held and 'in another window' or nil
  notes[#notes + 1] = Unsent.exists(project.root, session.sessionId) and 'unsent prompt' or nil
  return ('%s  %s%s%s'):format(
    state or text.of(session.updatedAt):sub(1, 10),
    session.parentId and '↳ ' or '',
    title or '(untitled)',
    #notes > 0 and ('  (%s)'):format(table.concat(notes, ', ')) or ''
  )
end

--- Lists those that wait first, then those that work, and otherwise the latest first. A sub-agent
--- stays under its parent.
---@async
---@param project lockstep.Project
---@param in_background? boolean Whether to list only drafts and sub-agents.
---@return lockstep.Summary?
function M.session(project, in_background)
  local groups, group = { waiting = {}, working = {}, idle = {} }, nil
  groups.unknown = groups.working
  for _, session in ipairs(project.background:list()) do
    group = session.parentId and group or groups[session.state] or groups.idle
    group[#group + 1] = (not in_background or Background.label(session)) and session or nil
  end
  local sessions = vim.list_extend(vim.list_extend(groups.waiting, groups.working), groups.idle)
  if #sessions == 0 then
    local kind = in_background and 'drafts or sub-agents' or 'sessions'
    return task.notify(('This project has no %s yet.'):format(kind))
  end
  local prompt = in_background and 'Draft or sub-agent' or 'Session'
  return task.select(sessions, prompt, function(session)
    return describe(project, session)
  end)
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
