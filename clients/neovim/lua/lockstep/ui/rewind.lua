--- Goes back to before an earlier prompt, files and conversation together.
local context = require('lockstep.context')
local task = require('lockstep.task')
local text = require('lockstep.text')
local undo = require('lockstep.ui.undo')

local M = {}

---@async
---@param project lockstep.Project
---@param session_id string
---@return string? turn_id
local function choose(project, session_id)
  local prompts = project:request('session/prompts', { sessionId = session_id }).prompts
  if #prompts == 0 then
    task.fail('This session has no prompt to rewind to.')
  end
  local chosen = task.select(vim.iter(prompts):rev():totable(), 'Rewind to before', function(prompt)
    local files = prompt.files > 0 and ('  (%s)'):format(text.count(prompt.files, 'file')) or ''
    return text.one_line(text.of(prompt.text), 80) .. files
  end)
  return chosen and chosen.turnId
end

--- Previews the rewind, and if the user agrees, switches to the session that it makes.
---@async
---@param project lockstep.Project
---@param turn_id? string By default the user chooses.
---@return lockstep.Message? prompt That turn's, to be edited and sent again.
function M.run(project, turn_id)
  local original = assert(project.session).id
  turn_id = turn_id or choose(project, original)
  if not turn_id then
    return nil
  end
  local params = { sessionId = original, turnId = turn_id }
  local dry_run = vim.tbl_extend('error', params, { dryRun = true })
  local preview = project:request('session/rewind', dry_run)
  if not undo.confirm(project, preview, 'Rewind', text.of(preview.prompt.text)) then
    return nil
  end
  local result
  project:open_session(function()
    result = project:request('session/rewind', params)
    return result.sessionId
  end)
  undo.rewound(project, original, result)
  local attachments = context.from_items(result.prompt.context or {})
  return { text = text.of(result.prompt.text), attachments = attachments }
end

return M
