--- A project's server and its open sessions, kept going across crashes.
local Background = require('lockstep.background')
local Server = require('lockstep.server')
local Session = require('lockstep.session')
local Transcript = require('lockstep.transcript')
local announce = require('lockstep.ui.announce')
local binary = require('lockstep.binary')
local busy = require('lockstep.busy')
local config = require('lockstep.config')
local task = require('lockstep.task')
local text = require('lockstep.text')
local via = require('lockstep.via')

local levels = vim.log.levels

--- A server that stops this often within this time is left stopped.
local max_crashes, crash_window_seconds = 4, 60

---@class lockstep.Project
---@field root string
---@field state 'stopped'|'starting'|'running'|'stopping'
---@field problem? string Why there is no server.
---@field edit_waits_for? string What the user is doing that holds up an edit.
---@field remote lockstep.Remote
---@field background lockstep.Background
---@field session? lockstep.Session The one that the chat shows.
---@field sessions table<string, lockstep.Session> By id.
---@field on_marks_change? fun(uri?: string) With the buffer's, if typing may have moved them.
---@field sandbox? table The result of `sandbox/status`.
---@field evidence table[] The commands of `session/evidence`.
---@field tests? {verdict: string, current: boolean} Its verdict on them.
---@field prompts {name: string, description?: string}[]
---@field models string[] For completion, once they have been listed.
---@field changed fun() Has the views redrawn soon.
---@field refresh_evidence fun()
---@field package server? lockstep.Server
---@field private launching? lockstep.Server Until it has answered `initialize`.
---@field private waiting fun()[] Tasks that wait for the server to start.
---@field private crashes integer[]
---@field private opening? fun()[] Tasks that wait for a session to be opened.
local Project = {}
Project.__index = Project

---@type table<string, lockstep.Project>
local projects = {}

--- The root of the current buffer's project.
---@return string
function Project.current_root()
  local known = vim.b.lockstep_root
  if known and projects[known] then
    return known
  end
  local name, folder = vim.api.nvim_buf_get_name(0), vim.fn.getcwd()
  local markers = config.values.root_markers
  local is_file = vim.bo.buftype == '' and vim.startswith(name, '/')
  return is_file and vim.fs.root(name, markers) or vim.fs.root(folder, markers) or folder
end

--- The current buffer's project, if it is in use. Cheap enough for the status line.
---@return lockstep.Project?
function Project.find()
  local path = vim.api.nvim_buf_get_name(0)
  local best = projects[vim.b.lockstep_root]
  if best then
    return best
  end
  path = vim.startswith(path, '/') and path or vim.fn.getcwd()
  for root, project in pairs(projects) do
    if vim.fs.relpath(root, path) and (not best or #root > #best.root) then
      best = project
    end
  end
  return best
end

---@return lockstep.Project
function Project.current()
  local root = Project.current_root()
  if not projects[root] then
    local self = setmetatable({ root = root, state = 'stopped', sessions = {} }, Project)
    self.evidence, self.prompts, self.models, self.waiting, self.crashes = {}, {}, {}, {}, {}
    self.changed = task.throttled(30, function()
      if busy.locked() then
        return self.changed()
      end
      vim.api.nvim_exec_autocmds('User', {
        pattern = 'LockstepChanged',
        modeline = false,
        data = { root = root },
      })
      vim.cmd.redrawstatus({ bang = true })
    end)
    self.refresh_evidence = task.throttled(500, function()
      self:fetch_evidence()
    end)
    self.background, self.remote = Background.new(self), via.remote(self.changed)
    projects[root] = self
  end
  return projects[root]
end

---@return lockstep.Project[]
function Project.all()
  return vim.tbl_values(projects)
end

---@return boolean
function Project:busy()
  return self.session ~= nil and self.session.transcript.turn_id ~= nil
end

--- The oldest approval or question that waits, in the current session if it has one.
---@param kind 'approvals'|'questions'
---@return lockstep.Block?
function Project:pending(kind)
  local block = self.session and self.session.transcript[kind][1]
  for _, session in vim.spairs(self.sessions) do
    block = block or session.role and session.transcript[kind][1]
  end
  return block
end

--- Answers an approval or a question. Another window may have been quicker, which is no error.
---@async
---@param block lockstep.Block
---@param answer table
function Project:respond(block, answer)
  answer.sessionId = block.session_id
  local _, failure = self:connect():try(block.kind .. '/respond', answer)
  if failure and not (block.decision or block.finished) then
    task.fail(failure.message)
  end
end

--- The running server, started if need be.
---@async
---@return lockstep.Server
function Project:connect()
  if self.state ~= 'running' then
    task.await(function(done)
      table.insert(self.waiting, done)
      self:start()
    end)
  end
  if self.state ~= 'running' then
    task.fail(self.problem or 'The server is not running.')
  end
  return assert(self.server)
end

--- Starts the server in the background. A failure is left in `problem`.
function Project:start()
  if self.state ~= 'stopped' then
    return
  end
  local function settle(state, problem)
    local waiting = self.waiting
    self.state, self.problem, self.waiting = state, problem, {}
    self.changed()
    for _, wake in ipairs(waiting) do
      wake()
    end
  end
  self.state, self.problem = 'starting', nil
  self.changed()
  task.run(function()
    local server = self:launch()
    settle('running')
    self:marks_changed()
    self.background.refresh()
    self.sandbox = server:try('sandbox/status', vim.empty_dict())
    self.changed()
    self.prompts = (server:try('prompt/list', vim.empty_dict()) or {}).prompts or {}
    self.refresh_evidence()
  end, function(message)
    settle('stopped', message)
  end)
end

---@private
---@async
---@return lockstep.Server
function Project:launch()
  local path, problem = binary.find(self.root)
  if not path then
    task.fail(assert(problem))
  end
  local server
  server = Server.spawn(assert(path), self.root, {
    on_notification = function(method, params)
      self:on_notification(method, params)
    end,
    on_offer = function(params)
      return self.remote:await_answer(params)
    end,
    on_buffer_change = function(uri)
      self:marks_changed(uri)
      if #self.evidence > 0 then
        self.refresh_evidence()
      end
    end,
    on_exit = function(how)
      if self.server == server then
        self:on_crash(how)
      end
    end,
  })
  self.launching = server
  local failure = server:initialize()
  self.launching = nil
  if failure then
    self.remote:forget()
    server:stop()
    task.fail(failure.message)
  end
  self.server = server
  for _, session in ipairs(vim.tbl_values(self.sessions)) do
    failure = session:load(server)
    if self.server ~= server then
      task.fail(failure and failure.message or 'The server stopped.')
    elseif failure then
      self:forget(session)
      task.notify('The session could not be resumed. ' .. failure.message, levels.WARN)
    end
  end
  return server
end

---@private
---@param uri? string
function Project:marks_changed(uri)
  if self.on_marks_change then
    self.on_marks_change(uri)
  end
end

---@param session lockstep.Session
function Project:forget(session)
  self.sessions[session.id] = nil
  if self.session == session then
    self.session, self.evidence = nil, {}
  end
  self.changed()
end

---@private
function Project:forget_server()
  self.server, self.sandbox, self.edit_waits_for = nil, nil, nil
  self.remote:forget()
  self.background:forget_server()
  self.state = self.state == 'starting' and self.state or 'stopped'
  for id, session in pairs(self.sessions) do
    session.transcript:end_turn()
    self.sessions[id] = session.role == 'chat' and session or nil
  end
  self:marks_changed()
  self.changed()
end

---@private
---@param how string
function Project:on_crash(how)
  self:forget_server()
  if vim.v.exiting ~= vim.NIL then
    return
  end
  self.crashes = vim.tbl_filter(function(time)
    return os.time() - time < crash_window_seconds
  end, self.crashes)
  table.insert(self.crashes, os.time())
  if #self.crashes < max_crashes then
    task.notify(('The server stopped (%s). Restarting it.'):format(how), levels.WARN)
    self:start()
  else
    local message = 'The server keeps stopping (%s). See %s, then run :Lockstep restart.'
    self.problem = message:format(how, vim.lsp.log.get_filename())
    task.notify(self.problem, levels.ERROR)
  end
end

---@async
function Project:stop()
  -- Connecting to another machine may never end.
  if self.launching and self.remote.status then
    self.launching:kill()
    task.await(function(done)
      table.insert(self.waiting, done)
    end)
    self.problem = nil
  end
  local server = (self.state == 'starting' or self.state == 'running') and self:connect()
  self.crashes = {}
  if not server then
    return
  end
  self.server, self.state = nil, 'stopping'
  self.changed()
  server:stop()
  self:forget_server()
  if #self.waiting > 0 then
    self:start()
  end
end

--- Waits until no session is being opened, so that commands act in the order they were given.
---@async
---@return lockstep.Session? current
function Project:settled()
  while self.opening do
    task.await(function(done)
      table.insert(self.opening, done)
    end)
  end
  return self.session
end

--- A request about the session that `params` name, or else the current one, which is made if
--- there is none.
---@async
---@param method string
---@param params? table
---@return any
function Project:request(method, params)
  params = params or {}
  self:connect()
  local id = params.sessionId or (self:settled() or self:open_session()).id
  return self:connect():request(method, vim.tbl_extend('keep', params, { sessionId = id }))
end

---@async
function Project:cancel()
  if self.session and self.state == 'running' then
    self:request('session/cancel')
  end
end

--- The session with this id, whose events are collected from now on.
---@param id string
---@return lockstep.Session
function Project:follow(id)
  self.sessions[id] = self.sessions[id] or Session.new(id)
  return self.sessions[id]
end

--- Opens a session, or makes one, without showing it.
---@async
---@param id? string
---@return lockstep.Session
function Project:join(id)
  local server = self:connect()
  local session = self:follow(id or server:request('session/new', vim.empty_dict()).sessionId)
  if not session.role then
    local failure = session:load(server)
    if failure then
      self:forget(session)
      task.fail(failure.message)
    end
    session.role, session.is_new, self.sessions[session.id] = 'chat', not id, session
  end
  return session
end

--- Switches to a stored session, or to a new one. The one before stays open, and goes on working.
---@async
---@param id? string|fun(): string A function makes the session, and gives its id.
---@return lockstep.Session
function Project:open_session(id)
  self:settled()
  local waiting = {}
  self.opening = waiting
  local ok, session = pcall(function()
    return self:join(type(id) == 'function' and id() or id --[[@as string?]])
  end)
  self.opening = nil
  for _, wake in ipairs(waiting) do
    wake()
  end
  if not ok then
    error(session, 0)
  elseif session ~= self.session then
    self.session, self.evidence = session, {}
    self.refresh_evidence()
    self.changed()
  end
  return session
end

--- Fetches the large strings that a block holds only by reference.
---@async
---@param block lockstep.Block
function Project:load_blobs(block)
  local function load(holder)
    for key, value in pairs(holder) do
      if type(value) == 'table' and type(value['$blob']) == 'string' then
        holder[key] = self:connect():request('blob/read', { digest = value['$blob'] }).text
        Transcript.revise(block)
        self.changed()
      elseif type(value) == 'table' then
        load(value)
      end
    end
  end
  load({ block.data, block.finished })
end

---@package
function Project:fetch_evidence()
  local server, session = self.server, self.session
  if server and session and self.state == 'running' then
    task.run(function()
      local result = server:try('session/evidence', { sessionId = session.id })
      if self.session == session and result then
        self.evidence, self.tests = result.commands, result.tests
        self.changed()
      end
    end)
  end
end

local changes_evidence = {
  ['command.finished'] = true,
  ['command.recorded'] = true,
  ['files.changed'] = true,
  ['turn.finished'] = true,
}

--- The session of a rewrite, whose approval may have arrived before its id was known.
---@param id string
---@return lockstep.Session
function Project:follow_rewrite(id)
  local session = self:follow(id)
  session.role = 'rewrite'
  for _, block in ipairs(session.transcript.approvals) do
    announce.event(self, session, { type = 'approval.requested', data = block.data })
  end
  self.changed()
  return session
end

---@private
---@param method string
---@param params table
function Project:on_notification(method, params)
  local session = params.sessionId and self:follow(params.sessionId)
  if method == 'window/showMessage' then
    announce.message(params)
  elseif method == 'editor/waiting' then
    self.edit_waits_for = params.reason and text.one_line(params.reason)
  elseif method == 'remote/status' then
    self.remote:on_status(params)
  elseif method == 'marks/changed' then
    return self:marks_changed()
  elseif not session then
    return
  elseif method == 'session/event' then
    if session.role and not session.loading then
      announce.event(self, session, params.event)
      if session == self.session and changes_evidence[params.event.type] then
        self.refresh_evidence()
      end
    end
    self.background:on_event(session.id, params.event)
    session:receive(params.event)
  elseif method == 'session/state' then
    self.background:on_state(params)
  elseif method == 'session/delta' and not session.loading then
    self.background:on_delta(params)
    session.transcript:stream(params)
  elseif method == 'session/failed' then
    session.transcript:notice('error', params.message)
    session.transcript:end_turn()
  end
  self.changed()
end

local group = vim.api.nvim_create_augroup('lockstep.project', {})

vim.api.nvim_create_autocmd({ 'LspAttach', 'LspDetach' }, {
  group = group,
  callback = vim.schedule_wrap(function()
    for _, project in pairs(projects) do
      if project.server then
        project.server:report_language_servers()
      end
    end
  end),
})

-- Files may have changed while the user was in another program.
vim.api.nvim_create_autocmd({ 'FocusGained', 'ShellCmdPost', 'TermLeave' }, {
  group = group,
  callback = function()
    for _, project in pairs(projects) do
      project.refresh_evidence()
    end
  end,
})

return Project
