--- `:checkhealth lockstep`
local M = {}

---@param path string
---@param root string
local function report_doctor(path, root)
  local run = vim.system({ path, 'doctor', '--json' }, { cwd = root }):wait(30000)
  local ok, report = pcall(vim.json.decode, run.stdout or '')
  if not ok or type(report) ~= 'table' or not report.checks then
    return vim.health.error(('`%s doctor` failed: %s'):format(path, run.stderr))
  end
  vim.health.ok(('%s is version %s'):format(path, report.version))
  local settings = require('lockstep.config').values.settings
  local overridden = settings.model ~= nil or settings.providers ~= nil
  if next(settings) then
    vim.health.info('The checks below read config.json, not the `settings` given to setup().')
  end
  for _, check in ipairs(report.checks) do
    local message = ('%s: %s'):format(check.name, check.detail)
    if overridden and check.name == 'model' then
      vim.health.warn(
        'model: not checked, since setup() sets `model` or `providers`',
        'Move them to config.json to have them checked. There, it is now: ' .. check.detail
      )
    elseif check.status == 'ok' then
      vim.health.ok(message)
    else
      vim.health[check.status == 'warning' and 'warn' or 'error'](message, check.fix)
    end
  end
end

---@param root string
local function report_via(root)
  local entry, folder = require('lockstep.via').find(root)
  if not entry then
    return
  end
  vim.health.start('Remote workspace')
  local message = '%s is %s behind `%s`'
  vim.health.ok(message:format(folder, entry.remote_root or folder, entry.command))
  local program = entry.command:match('^%s*([%w_./-]+)%s')
  if program and vim.fn.executable(program) == 0 then
    vim.health.error(program .. ' is not a program', 'Install it, or correct the option via.')
  end
  vim.health.info("The sandbox above is this machine's. :Lockstep status shows the one there.")
end

function M.check()
  vim.health.start('Lockstep')
  if vim.fn.has('nvim-0.11') == 0 then
    return vim.health.error('Neovim 0.11 or later is needed.')
  end
  local Project = require('lockstep.project')
  local root = Project.current_root()
  local path, problem = require('lockstep.binary').find(root)
  if path then
    report_doctor(path, root)
  else
    vim.health.error(assert(problem))
  end
  report_via(root)
  vim.health.start('Servers')
  for _, project in ipairs(Project.all()) do
    local message = ('%s: %s'):format(project.root, require('lockstep.status').text(project))
    if project.problem then
      vim.health.error(message, project.problem)
    elseif project.remote:outage() then
      vim.health.warn(message, project.remote.status.message)
    else
      vim.health.ok(message)
    end
  end
  vim.health.info('What a server writes to stderr is in ' .. vim.lsp.log.get_filename())
end

return M
