--- The public API. Everything else is loaded by the first `:Lockstep`.
local M = {}

--- Optional. May be called again; a running server takes new settings at `:Lockstep restart`.
---@param options? lockstep.Options
function M.setup(options)
  require('lockstep.config').set(options or {})
end

--- The current project's state in a few words, or '' if its server has not been started.
--- For 'statusline', use it inside `%{}`, which shows the result as text.
---@return string
function M.status()
  local project = package.loaded['lockstep.project'] and require('lockstep.project').find()
  return project and require('lockstep.status').text(project) or ''
end

return M
