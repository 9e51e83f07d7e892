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
  vim.health.start('Servers')
  for _, project in ipairs(Project.all()) do
    local message = ('%s: %s'):format(project.root, require('lockstep.status').text(project))
    if project.problem then
      vim.health.error(message, project.problem)
    else
      vim.health.ok(message)
    end
  end
  vim.health.info('What a server writes to stderr is in ' .. vim.lsp.log.get_filename())
end

return M
