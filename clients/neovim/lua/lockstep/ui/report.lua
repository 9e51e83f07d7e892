--- `:Lockstep status`: what the sandbox enforces, and which commands' results still hold.
local Canvas = require('lockstep.ui.canvas')
local status = require('lockstep.status')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local M = {}

local guarantees = {
  { 'writesConfined', 'Writes stay in the workspace' },
  { 'homeHidden', 'The home folder is hidden' },
  { 'secretsHidden', 'Secret files are hidden' },
  { 'gitProtected', 'The git directory is protected' },
  { 'networkBlocked', 'The network is blocked' },
  { 'buffersVisible', 'Commands see unsaved buffers' },
  { 'processesReaped', 'No process outlives its command' },
}

---@async
---@param project lockstep.Project
function M.open(project)
  local sandbox = project:connect():request('sandbox/status', vim.empty_dict())
  local evidence = project.session and project:request('session/evidence') or {}
  local commands = evidence.commands or {}
  project.sandbox, project.evidence, project.tests = sandbox, commands, evidence.tests
  project.changed()

  local canvas = Canvas.new()
  canvas:line({ 'Sandbox: ', 'LockstepTitle' }, status.sandbox(sandbox))
  for _, guarantee in ipairs(guarantees) do
    local holds = sandbox.guarantees[guarantee[1]]
    local sign = holds and { '  ✓ ', 'LockstepOk' } or { '  ✗ ', 'LockstepError' }
    canvas:line(sign, { guarantee[2] })
  end
  if sandbox.reason then
    canvas:paragraph(sandbox.reason .. '\n' .. (sandbox.fix or ''), 'LockstepWarning')
  end
  if #commands > 0 then
    canvas:line()
    canvas:line({ 'Commands, newest first', 'LockstepTitle' })
  end
  for command in vim.iter(commands):rev() do
    local shown = ('  %s  '):format(text.one_line(text.of(command.command), 70))
    canvas:line({ shown, 'LockstepCommand' }, status.verdict(command))
    if #command.changedSince > 0 then
      local paths = text.one_line(table.concat(command.changedSince, ', '), 300)
      canvas:line({ '    changed since: ' .. paths, 'LockstepMuted' })
    elseif command.reason then
      canvas:line({ '    ' .. command.reason, 'LockstepMuted' })
    end
  end
  windows.float(project, canvas, 'Status', 'q close')
end

return M
