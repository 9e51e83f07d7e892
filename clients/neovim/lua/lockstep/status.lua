--- A project's state in a few words: what the agent is doing, the sandbox, and the last test run.
local config = require('lockstep.config')
local text = require('lockstep.text')

local M = {}

--- Without these the sandbox is not what its name promises.
local essential = { 'writesConfined', 'networkBlocked', 'secretsHidden', 'gitProtected' }

---@param project lockstep.Project
---@return lockstep.Chunk
function M.activity(project)
  if project.remote.offer then
    return { 'has a question', 'LockstepWarning' }
  elseif project.remote:outage() then
    return { text.one_line(project.remote.status.state), 'LockstepWarning' }
  elseif project.state ~= 'running' then
    return { project.state, project.problem and 'LockstepError' or 'LockstepMuted' }
  elseif project.session and #project.session.transcript.approvals > 0 then
    return { 'needs approval', 'LockstepWarning' }
  elseif project.session and #project.session.transcript.questions > 0 then
    return { 'has a question', 'LockstepWarning' }
  elseif project.edit_waits_for then
    return { 'edit waiting: ' .. project.edit_waits_for, 'LockstepWarning' }
  end
  return project:busy() and { 'working', 'LockstepInfo' } or { 'ready', 'LockstepMuted' }
end

---@param sandbox table The result of `sandbox/status`.
---@return lockstep.Chunk
function M.sandbox(sandbox)
  if not sandbox.available then
    return { 'no sandbox: commands off', 'LockstepError' }
  elseif sandbox.backend == 'none' then
    return { 'UNSANDBOXED', 'LockstepError' }
  end
  for _, guarantee in ipairs(essential) do
    if not sandbox.guarantees[guarantee] then
      return { sandbox.backend .. ' (partial)', 'LockstepWarning' }
    end
  end
  return { sandbox.backend, 'LockstepOk' }
end

---@param outcome string
---@param current boolean
---@return lockstep.Chunk
local function judged(outcome, current)
  if not current then
    return { outcome .. ', stale', 'LockstepWarning' }
  end
  local colours = { passed = 'LockstepOk', failed = 'LockstepError' }
  return { outcome, colours[outcome] or 'LockstepMuted' }
end

---@param command table One of `session/evidence`.
---@return lockstep.Chunk
function M.verdict(command)
  if command.outcome == 'running' or command.outcome == 'cancelled' then
    return { command.outcome, 'LockstepMuted' }
  elseif command.verdict == 'unknown' then
    return judged('unknown', command.current)
  end
  return judged(command.exitCode == 0 and 'passed' or 'failed', command.current)
end

--- The server's verdict, or else that of the last command which the user's own patterns match.
---@param project lockstep.Project
---@return lockstep.Chunk?
local function tests(project)
  local decided, verdict = project.tests, nil
  if decided and decided.verdict ~= 'none' and #project.evidence > 0 then
    verdict = judged(decided.verdict, decided.current)
  else
    for _, command in ipairs(project.evidence) do
      for _, pattern in ipairs(config.values.test_patterns) do
        verdict = text.of(command.command):find(pattern) and M.verdict(command) or verdict
      end
    end
  end
  return verdict and { 'tests ' .. verdict[1], verdict[2] }
end

local shown_states = {
  { 'waiting', 'LockstepWarning' },
  { 'working', 'LockstepInfo' },
  { 'unknown', 'LockstepWarning' },
  { 'to review', 'LockstepMuted' },
}

--- What goes on beside the session that the chat shows.
---@param project lockstep.Project
---@return lockstep.Chunk[]
local function others(project)
  local counts, parts, summaries = {}, {}, project.background.summaries
  local function count(noun, state)
    local key = noun .. ' ' .. state
    counts[key] = (counts[key] or 0) + 1
  end
  for id, session in pairs(project.sessions) do
    if session.role and session ~= project.session and not summaries[id] then
      local state = session:state()
      count(state == 'working' and session.role == 'rewrite' and 'rewrite' or 'other', state)
    end
  end
  for id, summary in pairs(project.state == 'running' and summaries or {}) do
    local is_current = project.session and project.session.id == id
    if not is_current and (summary.state or 'working') ~= 'idle' then
      count(summary.kind == 'subagent' and 'sub-agent' or 'draft', summary.state or 'working')
    elseif not is_current and summary.draft and summary.draft.state == 'open' then
      count('draft', 'to review')
    end
  end
  for _, shown in ipairs(shown_states) do
    for _, noun in ipairs({ 'other', 'draft', 'sub-agent' }) do
      local number = counts[noun .. ' ' .. shown[1]]
      parts[#parts + 1] = number and { text.count(number, noun) .. ' ' .. shown[1], shown[2] }
    end
  end
  parts[#parts + 1] = counts['rewrite working'] and { 'rewriting', 'LockstepInfo' }
  return parts
end

---@param project lockstep.Project
---@return lockstep.Chunk[]
function M.parts(project)
  local parts = vim.list_extend({ M.activity(project) }, others(project))
  parts[#parts + 1] = project.remote:is_connected() and { 'remote', 'LockstepOk' } or nil
  parts[#parts + 1] = project.sandbox and M.sandbox(project.sandbox)
  parts[#parts + 1] = tests(project)
  return parts
end

---@param project lockstep.Project
---@return string
function M.text(project)
  local words = vim.tbl_map(function(part)
    return part[1]
  end, M.parts(project))
  return 'Lockstep: ' .. table.concat(words, ' · ')
end

return M
