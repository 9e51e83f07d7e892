--- Shows an approval whole and sends the answer.
---
--- It opens only when the user asks: a window that took the focus would read typing as an answer.
local Canvas = require('lockstep.ui.canvas')
local task = require('lockstep.task')
local text = require('lockstep.text')
local windows = require('lockstep.ui.windows')

local api = vim.api

local M = {}

local keys = { allow = 'y', allowSession = 's', allowAlways = 'A', deny = 'n' }

--- A question takes an answer only once it has been on the screen this long with no key pressed.
local quiet_ms = 400

local permission_labels = {
  git = 'Write to the git directory',
  hostPorts = "Reach this machine's ports",
  network = 'Use the network',
  publish = 'Publish ports',
  read = 'Read',
  save = 'Save first',
  write = 'Write',
}

---@param canvas lockstep.Canvas
---@param permissions table
local function add_permissions(canvas, permissions)
  for name, value in vim.spairs(permissions) do
    local detail = name == 'network' and ': all of it' or ''
    if value ~= true then
      detail = ': ' .. (vim.islist(value) and table.concat(value, ', ') or vim.json.encode(value))
    end
    canvas:line({ '  + ' .. (permission_labels[name] or name) .. detail, 'LockstepWarning' })
  end
end

---@param data table Of `approval.requested`.
---@param left_out table<string, boolean> By hunk id.
---@return lockstep.Canvas
---@return table<integer, string> hunk_ids By line.
local function paint(data, left_out)
  local canvas, hunk_ids = Canvas.new(), {}
  canvas:paragraph(text.of(data.title), 'LockstepTitle')
  if data.reason then
    canvas:paragraph(text.of(data.reason), 'LockstepMuted')
  end
  if data.command then
    canvas:line()
    -- Not `paragraph`, which would hide a CR that the shell will see.
    for index, line in ipairs(vim.split(data.command, '\n', { plain = true })) do
      canvas:line({ index == 1 and '$ ' or '> ', 'LockstepMuted' }, { line, 'LockstepCommand' })
    end
  end
  add_permissions(canvas, data.permissions or {})
  for _, hunk in ipairs(data.hunks or {}) do
    canvas:line()
    local top = #canvas.lines + 1
    local box = left_out[hunk.id] and { '[ ] ', 'LockstepMuted' } or { '[x] ', 'LockstepOk' }
    canvas:line(box, { hunk.path, 'LockstepPath' })
    canvas:diff(hunk.diff, '    ')
    for line = top, #canvas.lines do
      hunk_ids[line] = hunk.id
    end
  end
  if data.diff and not next(hunk_ids) then
    canvas:line()
    canvas:diff(data.diff)
  end
  canvas:line()
  for _, choice in ipairs(data.choices) do
    canvas:line({ (keys[choice.decision] or ' ') .. '  ', 'LockstepKey' }, { choice.label })
  end
  local partial = next(left_out) and 'Allow the chosen hunks, and say why'
  canvas:line({ 'r  ', 'LockstepKey' }, { partial or 'Deny, and say why' })
  return canvas, hunk_ids
end

--- The hunks to apply, or nothing if that is all of them.
---@param data table
---@param left_out table<string, boolean>
---@return string[]?
local function chosen_hunks(data, left_out)
  local all, chosen = data.hunks or {}, {}
  for _, hunk in ipairs(all) do
    chosen[#chosen + 1] = not left_out[hunk.id] and hunk.id or nil
  end
  if #all > 0 and #chosen == 0 then
    task.fail('No hunk is chosen. Choose one with x, or deny with n.')
  end
  return #chosen < #all and chosen or nil
end

--- Sets `b:lockstep_ready` after a pause in typing. Until then a key may be a doubled one, or meant
--- for the window that had the focus.
---@param buffer integer
local function arm_after_pause(buffer)
  local timer, listener = assert(vim.uv.new_timer()), nil
  local function arm()
    if timer:is_closing() or timer:is_active() then
      return
    end
    timer:close()
    vim.on_key(nil, listener)
    if api.nvim_buf_is_valid(buffer) then
      vim.b[buffer].lockstep_ready = true
    end
  end
  local function restart()
    vim.uv.update_time()
    timer:start(quiet_ms, 0, vim.schedule_wrap(arm))
  end
  listener = vim.on_key(restart)
  restart()
end

---@async
---@param project lockstep.Project
---@param block? lockstep.Block By default, the one that has waited longest.
function M.open(project, block)
  block = block or project:pending('approvals')
  if not block or block.decision then
    return task.notify('Nothing is waiting for approval.')
  end
  local window, mode, tick = api.nvim_get_current_win(), vim.fn.mode(), vim.b.changedtick
  project:load_blobs(block)
  local same_text = vim.bo.buftype ~= '' or vim.b.changedtick == tick
  if api.nvim_get_current_win() ~= window or vim.fn.mode() ~= mode or not same_text then
    return task.notify('The approval has loaded. :Lockstep approve shows it.')
  end
  local data, left_out = block.data, {}
  local canvas, hunk_ids = paint(data, left_out)
  local hint = next(hunk_ids) and 'y allow · n deny · x choose hunk' or 'y allow · n deny'
  local asker, footer = project.sessions[block.session_id], hint .. ' · q later'
  local subject = asker and asker ~= project.session and asker:name(60) or nil
  local buffer, close = windows.float(project, canvas, 'Approval', footer, subject)
  arm_after_pause(buffer)

  local function map_answer(key, description, action)
    windows.map(buffer, key, description, function()
      if vim.b[buffer].lockstep_ready then
        action()
      end
    end)
  end
  local function respond(answer)
    close()
    answer.approvalId = data.approvalId
    project:respond(block, answer)
  end
  for _, choice in ipairs(data.choices) do
    local decision = choice.decision
    if keys[decision] then
      map_answer(keys[decision], choice.label, function()
        local hunks = decision ~= 'deny' and chosen_hunks(data, left_out) or nil
        respond({ decision = decision, hunks = hunks })
      end)
    end
  end
  map_answer('r', 'say why', function()
    local hunks = chosen_hunks(data, left_out)
    local reason = task.await(function(done)
      vim.ui.input({ prompt = 'Why? ' }, done)
    end)
    if reason then
      local decision = hunks and 'allow' or 'deny'
      respond({ decision = decision, hunks = hunks, reason = text.valid(reason) })
    end
  end)
  map_answer('x', 'choose this hunk, or leave it out', function()
    local cursor = api.nvim_win_get_cursor(0)
    local id = hunk_ids[cursor[1]]
    if id then
      left_out[id] = not left_out[id] or nil
      paint(data, left_out):draw(buffer)
      api.nvim_win_set_cursor(0, cursor)
    end
  end)
  windows.watch(project, buffer, function()
    if block.decision then
      close()
    end
  end)
  project.changed()
end

return M
