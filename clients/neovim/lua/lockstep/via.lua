--- Projects whose server is on another machine, by the option `via`, and how they stand with it.
local config = require('lockstep.config')
local task = require('lockstep.task')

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

--- A question of the server's own, such as whether to copy Lockstep to another machine.
---@class lockstep.Offer: lsp.ShowMessageRequestParams
---@field answer fun(action?: lsp.MessageActionItem)

---@class lockstep.RemoteStatus
---@field state 'connecting'|'connected'|'reconnecting'
---@field message string

--- A project's connection. It has no status while the server is on this machine.
---@class lockstep.Remote
---@field status? lockstep.RemoteStatus The last `remote/status`.
---@field offer? lockstep.Offer
---@field package changed fun()
local Remote = {}
Remote.__index = Remote

---@param changed fun() Has the views redrawn.
---@return lockstep.Remote
function M.remote(changed)
  return setmetatable({ changed = changed }, Remote)
end

---@return boolean
function Remote:is_connected()
  return self.status ~= nil and self.status.state == 'connected'
end

---@return lockstep.RemoteStatus? status Only while the other machine is out of reach.
function Remote:outage()
  return not self:is_connected() and self.status or nil
end

---@param status lockstep.RemoteStatus
function Remote:on_status(status)
  if status.state == 'reconnecting' and self:is_connected() then
    -- Short, since a longer one brings a prompt that outlasts the loss.
    task.notify('The connection was lost. Connecting again.', vim.log.levels.WARN)
  end
  self.status = status
end

--- Like an approval, an offer takes the keyboard only when the user asks for it.
---@async
---@param params lsp.ShowMessageRequestParams
---@return lsp.MessageActionItem?
function Remote:await_answer(params)
  if self.offer then
    self.offer.answer()
  end
  local offer = { type = params.type, message = params.message, actions = params.actions }
  local action = task.await(function(done)
    offer.answer, self.offer = done, offer
    task.notify(params.message .. ' Answer with :Lockstep answer', vim.log.levels.WARN)
    self.changed()
  end)
  self.offer = self.offer ~= offer and self.offer or nil
  self.changed()
  return action
end

function Remote:forget()
  self.status, self.offer = nil, nil
end

return M
