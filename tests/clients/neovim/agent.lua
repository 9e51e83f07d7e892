-- An agent that edits in the background while a test types, and what tests ask about the result.
local busy = require('lockstep.busy')
local editor = require('lockstep.editor')
local project = require('lockstep.project').current()

local agent = { refusals = 0 }

-- A test that sets `waited_ms` decides when patience runs out, whatever the machine's load.
local reason_to_wait = busy.reason
function busy.reason(changes, waited_ms)
  local reason = reason_to_wait(changes, agent.waited_ms or waited_ms)
  agent.refusals = agent.refusals + (reason and 1 or 0)
  return reason
end

local apply_edit = editor['workspace/applyEdit']
editor['workspace/applyEdit'] = function(params)
  local result = apply_edit(params)
  agent.landed = agent.landed or result.applied
  return result
end

local function call(name, arguments)
  return project:request('tool/call', { name = name, arguments = arguments })
end

--- As a model does, it reads the file again whenever its patch has gone stale.
function agent.patch(path, old, new)
  agent.result, agent.landed = nil, false
  require('lockstep.task').run(function()
    local result
    repeat
      local file = { path = path, edits = { { old = old, new = new } } }
      file.digest = call('read_file', { path = path }).digest
      result = call('apply_patch', { files = { file } })
    until result.ok or result.error.code ~= 'stale'
    agent.result = result
  end, function(message)
    agent.result = { ok = false, error = message }
  end)
end

--- The buffer's text after each `u`, newest first. Everything is then redone.
function agent.undo_history()
  local function text()
    return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), '\n') .. '\n'
  end
  local history, newest = { text() }, vim.fn.changenr()
  while vim.fn.changenr() > 0 do
    vim.cmd('silent undo')
    table.insert(history, text())
  end
  vim.cmd('silent undo ' .. newest)
  assert(text() == history[1], 'redoing everything gave another text')
  return history
end

--- Opens a menu after every key, as completion plugins do.
function agent.offer_menus()
  vim.api.nvim_create_autocmd('TextChangedI', {
    buffer = 0,
    callback = function()
      local before = vim.api.nvim_get_current_line():sub(1, vim.fn.col('.') - 1)
      local word = before:match('%a*$')
      vim.fn.complete(#before - #word + 1, { word .. 'one', word .. 'two' })
    end,
  })
end

_G.agent = agent
