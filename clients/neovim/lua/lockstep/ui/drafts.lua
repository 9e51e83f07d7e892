--- Starting a draft, and merging, catching up or discarding it.
local Background = require('lockstep.background')
local task = require('lockstep.task')
local text = require('lockstep.text')
local undo = require('lockstep.ui.undo')

local M = {}

---@async
---@param project lockstep.Project
---@return {name?: string}? place Nothing if the user backed out.
local function choose_place(project)
  local server, places = project:connect(), { {} }
  if vim.list_contains(server.methods, 'target/list') then
    vim.list_extend(places, server:request('target/list', vim.empty_dict()).targets)
  end
  return #places == 1 and places[1] or task.select(places, 'Run the draft', function(place)
    return place.name and text.one_line(('on %s (%s)'):format(place.name, place.kind)) or 'here'
  end)
end

--- Sends a prompt to a new draft, with the current session's model and mode. The chat stays.
---@async
---@param project lockstep.Project
---@param prompt table For `session/prompt`.
---@return boolean started
function M.start(project, prompt)
  -- An older server would ignore `draft`, and work on the real files.
  project:connect():require('draft/discard')
  local place = choose_place(project)
  if not place then
    return false
  end
  local current = project:settled() and project.session.transcript or {}
  local options = { draft = true, target = place.name, model = current.model, mode = current.mode }
  local id = project:connect():request('session/new', options).sessionId
  project.background:list()
  project:join(id)
  local _, failure = project:connect():try('session/prompt', vim.tbl_extend('error', prompt, {
    sessionId = id,
  }))
  if failure then
    project:connect():try('session/delete', { sessionId = id })
    project:forget(project:follow(id))
    project.background.refresh()
    task.fail(failure.message)
  end
  local note = options.mode == 'plan' and 'It is in plan mode, so it changes nothing.'
  task.notify('A draft has started. ' .. (note or ':Lockstep drafts shows its progress.'))
  return true
end

--- The draft that a command means: the one under review or in the chat, the only one, or else the
--- one that the user chooses.
---@async
---@param project lockstep.Project
---@param merged_too? boolean
---@return lockstep.Session?
function M.choose(project, merged_too)
  local id, current = vim.b.lockstep_draft, project:settled()
  local drafts = vim.tbl_filter(function(summary)
    return summary.draft ~= nil and (merged_too or summary.draft.state == 'open')
  end, project.background:list())
  id = id or current and project.background:is_draft(current) and current.id
  if not id and #drafts == 0 then
    local kind = merged_too and 'draft' or 'unmerged draft'
    task.fail(('This project has no %s. Start one with :Lockstep draft.'):format(kind))
  elseif not id then
    local chosen = #drafts == 1 and drafts[1] or task.select(drafts, 'Draft', function(summary)
      return ('%s  (%s)'):format(text.one_line(summary.title, 80), Background.label(summary))
    end)
    id = chosen and chosen.sessionId
  end
  return id and project:join(id) or nil
end

---@param result {message: string, conflicts: string[]}
local function report(result)
  task.notify(result.message, #result.conflicts > 0 and vim.log.levels.WARN or nil)
end

--- Brings the workspace's changes into the draft, and has its agent resolve any conflicts.
---@async
---@param project lockstep.Project
---@param draft lockstep.Session
function M.catch_up(project, draft)
  report(project:request('draft/catchUp', { sessionId = draft.id, resolve = true }))
end

--- If catching up can resolve a conflict, first asks what to do.
---@async
---@param project lockstep.Project
---@param draft lockstep.Session
---@param selection? {path?: string, hunks?: string[]}
function M.merge(project, draft, selection)
  local function request(options)
    options.sessionId = draft.id
    return project:request('draft/merge', vim.tbl_extend('error', selection or {}, options))
  end
  local preview = request({ dryRun = true })
  if #preview.resolvable > 0 then
    local choices = { 'Catch up, and let the agent resolve the conflicts' }
    choices[2] = #preview.files > 0 and 'Merge only the other files' or nil
    table.insert(choices, 'Do nothing')
    local paths = text.one_line(table.concat(preview.resolvable, ', '), 120)
    local choice = task.select(choices, 'The draft conflicts with ' .. paths, tostring)
    if choice == choices[1] then
      return M.catch_up(project, draft)
    elseif not choice or choice == choices[#choices] then
      return
    end
  end
  report(request({}))
end

--- Takes back the last merge that is still in effect.
---@async
---@param project lockstep.Project
---@param draft lockstep.Session
function M.unmerge(project, draft)
  local turn_id = draft.transcript:last_merge() or task.fail('Nothing of that draft is merged.')
  undo.undo(project, { sessionId = draft.id, turnId = turn_id })
end

---@async
---@param project lockstep.Project
---@param draft lockstep.Session
function M.discard(project, draft)
  project.background:list()
  local summary, name = project.background.summaries[draft.id] or {}, draft:name(60)
  if not (summary.draft and summary.draft.state == 'merged' and summary.state == 'idle') then
    local choices = { 'Keep it', 'Discard it' }
    local question = ('What is not merged of "%s" would be lost.'):format(name)
    if task.select(choices, question, tostring) ~= choices[2] then
      return
    end
  end
  project:request('draft/discard', { sessionId = draft.id })
  project:forget(draft)
  project.background.refresh()
  task.notify(('Discarded "%s".'):format(name))
end

return M
