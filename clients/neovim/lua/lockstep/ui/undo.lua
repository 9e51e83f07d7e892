--- Undo and redo, with a preview wherever the user may not have seen what would change.
local Canvas = require('lockstep.ui.canvas')
local task = require('lockstep.task')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local M = {}

---@param result table Of `session/undo`.
---@param path string
local function conflict_line(result, path)
  return ('Left alone: %s. %s'):format(path, (result.reasons or {})[path] or '')
end

---@async
---@param project lockstep.Project
---@param preview table
---@return boolean
local function confirm(project, preview)
  local canvas = Canvas.new()
  local listed = preview.listed or preview.files
  canvas:line({ 'This would change ' .. text.count(#listed, 'file'), 'LockstepTitle' })
  for _, path in ipairs(listed) do
    canvas:line({ '  ' .. path, 'LockstepPath' })
  end
  for _, path in ipairs(preview.conflicts) do
    canvas:line({ conflict_line(preview, path), 'LockstepWarning' })
  end
  canvas:line()
  canvas:diff(preview.diff or '')
  local buffer, close = windows.float(project, canvas, 'Undo', 'y undo · n keep')
  return task.await(function(done)
    windows.map(buffer, 'y', 'undo', function()
      done(true)
      close()
    end)
    windows.map(buffer, 'n', 'keep', close)
    vim.api.nvim_create_autocmd('BufWipeout', {
      buffer = buffer,
      callback = function()
        done(false)
      end,
    })
  end)
end

---@param verb 'undo'|'redo'
---@param result table
local function report(verb, result)
  local lines = {}
  if #result.files > 0 then
    local done = verb == 'undo' and 'Undid' or 'Redid'
    local listed = result.listed or result.files
    lines[1] = ('%s changes to %s.'):format(done, text.count(#listed, 'file'))
  end
  for _, path in ipairs(result.conflicts) do
    table.insert(lines, conflict_line(result, path))
  end
  if #lines == 0 and verb == 'undo' and result.turnId then
    lines[1] = 'Those changes are gone already. Another undo takes the turn before.'
  end
  local level = #result.conflicts > 0 and vim.log.levels.WARN or nil
  task.notify(#lines > 0 and table.concat(lines, '\n') or ('Nothing to %s.'):format(verb), level)
end

---@async
---@param project lockstep.Project
---@param selection {turnId?: string, path?: string, hunks?: string[]}
---@param always_preview? boolean
function M.undo(project, selection, always_preview)
  local dry_run = vim.tbl_extend('error', selection, { dryRun = true })
  local preview = project:request('session/undo', dry_run)
  if #preview.files == 0 and not preview.turnId then
    return report('undo', preview)
  end
  -- The turn that was previewed is the one to undo, even if another has finished since.
  selection.turnId = selection.turnId or preview.turnId
  local by_command = project.session.transcript.by_command[selection.turnId]
  local needs_preview = always_preview or by_command or #preview.conflicts > 0
  -- An undo that changes no file is still made, so that the next can reach the turn before.
  if #preview.files > 0 and needs_preview and not confirm(project, preview) then
    return
  end
  report('undo', project:request('session/undo', selection))
end

---@async
---@param project lockstep.Project
function M.redo(project)
  report('redo', project:request('session/redo'))
end

return M
