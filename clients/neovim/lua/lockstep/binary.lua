--- Finds the `lockstep` program without letting a project supply it.
local config = require('lockstep.config')

local M = {}

M.install_command = 'npm install --global --prefix ~/.local --offline ./lockstep-agent-*.tgz'

local advice = ('In the folder of its packages, run: %s\n'):format(M.install_command)
  .. "If it is elsewhere, call require('lockstep').setup({ binary = '/path/to/lockstep' })."

---@param path string
local function real(path)
  return vim.uv.fs_realpath(path) or path
end

--- Tools such as direnv put a project's own folders on PATH. The home folder is no such project.
---@param folder string
---@param root string
local function belongs_to_project(folder, root)
  local holds_home = vim.fs.relpath(real(root), real(vim.uv.os_homedir() or '/')) ~= nil
  return not holds_home and vim.fs.relpath(real(root), real(folder)) ~= nil
end

---@param root string
---@return string? path
---@return string? problem
function M.find(root)
  local wanted = config.values.binary
  if wanted:find('/') then
    local path = wanted:match('^~/') and vim.fs.normalize(wanted) or wanted
    if not vim.startswith(path, '/') then
      return nil, ('The option binary must be an absolute path, not "%s".'):format(wanted)
    elseif vim.fn.executable(path) == 0 then
      return nil, ('%s is not a program. %s'):format(path, advice)
    end
    return path
  end
  for folder in vim.gsplit(vim.env.PATH or '', ':', { plain = true }) do
    local path = folder .. '/' .. wanted
    local found = vim.startswith(folder, '/') and vim.fn.executable(path) == 1
    if found and not belongs_to_project(folder, root) then
      return path
    end
  end
  return nil, ('The %s program is not on PATH (outside this project). %s'):format(wanted, advice)
end

return M
