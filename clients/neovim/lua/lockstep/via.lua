--- Which projects have their server on another machine, by the option `via`.
local config = require('lockstep.config')

local M = {}

--- The entry of the innermost folder that holds the project.
---@param root string
---@return lockstep.Via?
---@return string? folder
function M.find(root)
  local found, innermost
  for name, entry in pairs(config.values.via) do
    local written = vim.fs.normalize(name)
    local folder = vim.fs.relpath(written, root) and written or vim.uv.fs_realpath(written)
    if folder and vim.fs.relpath(folder, root) and #folder > #(innermost or '') then
      found, innermost = entry, folder
    end
  end
  return found, innermost
end

--- What follows `lockstep serve`.
---@param root string
---@return string[]
function M.arguments(root)
  local entry, folder = M.find(root)
  if not entry then
    return { '--stdio' }
  end
  return { '--via', entry.command, '--map', ('%s=%s'):format(folder, entry.remote_root or folder) }
end

return M
