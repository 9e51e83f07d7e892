--- `:Lockstep login`: shows the server's questions until there is a model.
local task = require('lockstep.task')
local text = require('lockstep.text')

local M = {}

---@class lockstep.SetUpStep
---@field title string
---@field hint? string
---@field options? {value: string, label: string, detail: string}[]
---@field suggestion? string
---@field secret? boolean
---@field model? string

---@async
---@param step lockstep.SetUpStep
---@return string? answer Nothing if the user gives up.
local function ask(step)
  local hint = step.hint and ' · ' .. step.hint or ''
  local prompt = text.one_line(step.title .. hint, 400)
  if step.options then
    local chosen = task.select(step.options, prompt, function(option)
      return text.one_line(vim.trim(('%-16s  %s'):format(option.label, option.detail)))
    end)
    return chosen and chosen.value
  elseif step.secret then
    local ok, key = pcall(vim.fn.inputsecret, { prompt = prompt .. ' ', cancelreturn = vim.NIL })
    return ok and type(key) == 'string' and key or nil
  end
  return (task.await(function(done)
    vim.ui.input({ prompt = prompt .. ' ', default = step.suggestion }, done)
  end))
end

---@async
---@param project lockstep.Project
function M.run(project)
  for _, session in pairs(project.sessions) do
    if session:state() ~= 'idle' then
      task.fail('This restarts the server. Wait for the turn to end, or cancel it.')
    end
  end
  local server = project:connect()
  ---@type lockstep.SetUpStep
  local step = server:request('setup/next', vim.empty_dict())
  while not step.model do
    local answer = ask(step)
    if not answer then
      return
    end
    step = server:request('setup/next', { answer = answer })
  end
  project:stop()
  project:request('session/configure', { model = step.model })
  task.notify(step.title)
end

return M
