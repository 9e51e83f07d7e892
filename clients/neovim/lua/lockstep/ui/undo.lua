--- Undo and redo, with a preview wherever the user may not have seen what would change.
local Canvas = require('lockstep.ui.canvas')
local task = require('lockstep.task')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local M = {}

--- An undo may be in other sessions than the one that is shown, and its redo must go to them.
---@class lockstep.Undone
---@field shown? string The current session's id, just afterwards.
---@field sessions string[] Those in which files were undone.
---@field rewound_from? string

---@type table<lockstep.Project, lockstep.Undone[]>
local history = vim.defaulttable(function()
  return {}
end)

---@param project lockstep.Project
---@param result table Of an undo or a rewind.
---@param sessions string[]
---@param rewound_from? string
local function note(project, result, sessions, rewound_from)
  if #result.files > 0 or rewound_from then
    table.insert(history[project], {
      shown = project.session and project.session.id,
      sessions = #result.files > 0 and sessions or {},
      rewound_from = rewound_from,
    })
  end
end

---@param result table Of `session/undo`.
---@param path string
local function conflict_line(result, path)
  return ('Left alone: %s. %s'):format(path, (result.reasons or {})[path] or '')
end

--- Shows what would change, and asks whether to go on.
---@async
---@param project lockstep.Project
---@param preview table
---@param action 'Undo'|'Rewind'|'Merge'
---@param prompt? string The one that a rewind goes back to.
---@return boolean
function M.confirm(project, preview, action, prompt)
  local canvas, listed = Canvas.new(), preview.listed or preview.files
  if prompt then
    canvas:line({ 'The conversation would go back to before', 'LockstepTitle' })
    canvas:paragraph(text.cut(prompt, 600), nil, { '▌ ', 'LockstepInfo' })
    canvas:line()
  elseif action == 'Merge' then
    canvas:paragraph("The agent's lines have since been indented or wrapped anew, by you or by a "
      .. 'formatter. Merging undoes that too.')
    canvas:line()
  end
  local count = #listed > 0 and text.count(#listed, 'file') or 'no file'
  canvas:line({ 'This would change ' .. count, 'LockstepTitle' })
  for _, path in ipairs(listed) do
    canvas:line({ '  ' .. path, 'LockstepPath' })
  end
  for _, path in ipairs(preview.conflicts) do
    canvas:line({ conflict_line(preview, path), 'LockstepWarning' })
  end
  if preview.note then
    canvas:line({ preview.note, 'LockstepMuted' })
  end
  if text.of(preview.diff) ~= '' then
    canvas:line()
    canvas:diff(text.of(preview.diff))
  end
  local keys = ('y %s · n cancel'):format(action:lower())
  local buffer, close = windows.float(project, canvas, action, keys)
  return task.await(function(done)
    windows.map(buffer, 'y', action:lower(), function()
      done(true)
      close()
    end)
    windows.map(buffer, 'n', 'cancel', close)
    vim.api.nvim_create_autocmd('BufWipeout', {
      buffer = buffer,
      callback = function()
        done(false)
      end,
    })
  end)
end

---@param result table
---@param summary? string
local function notify(result, summary)
  local lines = { summary }
  for _, path in ipairs(result.conflicts) do
    table.insert(lines, conflict_line(result, path))
  end
  task.notify(table.concat(lines, '\n'), #result.conflicts > 0 and vim.log.levels.WARN or nil)
end

---@param verb 'undo'|'redo'
---@param result table
local function report(verb, result)
  if #result.files > 0 then
    local count = text.count(#(result.listed or result.files), 'file')
    notify(result, ('%s changes to %s.'):format(verb == 'undo' and 'Undid' or 'Redid', count))
  elseif #result.conflicts > 0 then
    notify(result)
  elseif verb == 'undo' and result.turnId then
    task.notify('Those changes are gone already. Another undo takes the turn before.')
  else
    task.notify(('Nothing to %s.'):format(verb))
  end
end

---@async
---@param project lockstep.Project
---@param selection {sessionId?: string, turnId?: string, path?: string, hunks?: string[]}
function M.undo(project, selection)
  selection.sessionId = selection.sessionId or assert(project.session).id
  local function request(options)
    return project:request('session/undo', vim.tbl_extend('error', selection, options))
  end
  local preview = request({ dryRun = true })
  -- The turn that was previewed is the one to undo, even if another has finished since.
  selection.turnId = selection.turnId or not selection.hunks and preview.turnId or nil
  local mergeable = #(preview.mergeable or {}) > 0
  local merge = mergeable and M.confirm(project, request({ dryRun = true, merge = true }), 'Merge')
  if not merge and #preview.files == 0 and (mergeable or not preview.turnId) then
    return report('undo', preview)
  end
  local session = project.sessions[selection.sessionId]
  local by_command = session and session.transcript.by_command[selection.turnId]
  -- An undo that changes no file is still made, so that the next can reach the turn before.
  local needs_preview = #preview.files > 0 and (by_command or #preview.conflicts > 0)
  if merge or not needs_preview or M.confirm(project, preview, 'Undo') then
    local result = request({ merge = merge or nil })
    note(project, result, { selection.sessionId })
    report('undo', result)
  end
end

--- Undoes the marks of one file, or after a confirmation, of all.
---@async
---@param project lockstep.Project
---@param files lockstep.MarkedFile[]
---@param params {uri?: string}
function M.marks(project, files, params)
  local paths, sessions = {}, {}
  for _, file in ipairs(files) do
    local path = vim.uri_to_fname(file.uri)
    table.insert(paths, vim.fs.relpath(project.root, path) or path)
    for _, run in ipairs(file.runs) do
      sessions[run.sessionId] = true
    end
  end
  local function undo(merge)
    local result = project:connect():request('marks/undo', { uri = params.uri, merge = merge })
    note(project, result, vim.tbl_keys(sessions))
    report('undo', result)
    return result.mergeable or {}
  end
  local preview = { files = paths, conflicts = {} }
  preview.note = 'Any file that the same sessions deleted comes back too.'
  if params.uri or M.confirm(project, preview, 'Undo') then
    local mergeable = undo(false)
    if #mergeable > 0 and M.confirm(project, { files = mergeable, conflicts = {} }, 'Merge') then
      undo(true)
    end
  end
end

--- Reports a rewind, and lets the next redo take it back.
---@param project lockstep.Project
---@param original string The session that it left.
---@param result table
function M.rewound(project, original, result)
  note(project, result, { original }, original)
  notify(result, 'Rewound. :Lockstep redo takes that back.')
end

---@async
---@param project lockstep.Project
function M.redo(project)
  local shown, undone = project.session and project.session.id, history[project]
  local index = #undone
  while index > 0 and undone[index].shown ~= shown do
    index = index - 1
  end
  local last = undone[index] or { sessions = { shown } }
  if index == 0 and not shown then
    task.fail('There is no session yet. Resume one with :Lockstep sessions.')
  end
  for _, id in ipairs(last.sessions) do
    report('redo', project:request('session/redo', { sessionId = id }))
  end
  if index > 0 then
    table.remove(undone, index)
  end
  if last.rewound_from then
    project:open_session(last.rewound_from)
  end
end

return M
