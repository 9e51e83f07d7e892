--- A project's server and its current session, kept going across crashes.
local Server = require('lockstep.server')
local Session = require('lockstep.session')
local Transcript = require('lockstep.transcript')
local binary = require('lockstep.binary')
local busy = require('lockstep.busy')
local config = require('lockstep.config')
local task = require('lockstep.task')
local text = require('lockstep.text')

local levels = vim.log.levels

--- A server that stops this often within this time is left stopped.
local max_crashes, crash_window_seconds = 4, 60

---@class lockstep.Project
---@field root string
---@field state 'stopped'|'starting'|'running'|'stopping'
---@field problem? string Why there is no server.
---@field edit_waits_for? string What the user is doing that holds up an edit.
---@field session? lockstep.Session
---@field sandbox? table The result of `sandbox/status`.
---@field evidence table[] The commands of `session/evidence`.
---@field tests? {verdict: string, current: boolean} Its verdict on them.
---@field prompts {name: string, description?: string}[]
---@field models string[] For completion, once they have been listed.
---@field changed fun() Has the views redrawn soon.
---@field refresh_evidence fun()
---@field private server? lockstep.Server
---@field private waiting fun()[] Tasks that wait for the server to start.
---@field private crashes integer[]
---@field private creating? fun()[] Tasks that wait for a session to be made.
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
    local self = setmetatable({ root = root, state = 'stopped' }, Project)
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
    on_buffer_change = function()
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
  local failure = server:initialize(self.root)
  if failure then
    server:stop()
    task.fail(failure.message)
  end
  self.server = server
  failure = self.session and self.session:load(server)
  if self.server ~= server then
    task.fail(failure and failure.message or 'The server stopped.')
  elseif failure then
    self.session, self.evidence = nil, {}
    task.notify('The session could not be resumed. ' .. failure.message, levels.WARN)
  end
  return server
end

---@private
function Project:forget_server()
  self.server, self.sandbox, self.edit_waits_for = nil, nil, nil
  self.state = self.state == 'starting' and self.state or 'stopped'
  if self.session then
    self.session.transcript:end_turn()
  end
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

--- A request about the current session, which is made if there is none.
---@async
---@param method string
---@param params? table
---@return any
function Project:request(method, params)
  local server = self:connect()
  if not self.session and self.creating then
    task.await(function(done)
      table.insert(self.creating, done)
    end)
  end
  local session = self.session or self:open_session()
  return server:request(method, vim.tbl_extend('error', params or {}, { sessionId = session.id }))
end

---@async
function Project:cancel()
  if self.session and self.state == 'running' then
    self:request('session/cancel')
  end
end

--- Switches to a stored session, or to a new one.
---@async
---@param id? string
---@return lockstep.Session
function Project:open_session(id)
  local server, previous = self:connect(), self.session
  if previous and previous.id == id then
    return previous
  elseif self:busy() then
    task.fail('The agent is still working. Let it finish, or run :Lockstep cancel.')
  end
  self.creating = self.creating or {}
  local made, failure = { sessionId = id }, nil
  if not id then
    made, failure = server:try('session/new', vim.empty_dict())
  end
  if not failure then
    self.session = Session.new(made.sessionId)
    failure = self.session:load(server)
  end
  for _, wake in ipairs(self.creating or {}) do
    wake()
  end
  self.creating = nil
  self.changed()
  if failure then
    self.session = previous
    task.fail(failure.message)
  end
  self.evidence = {}
  self.refresh_evidence()
  if previous then
    server:try('session/close', { sessionId = previous.id })
  end
  return self.session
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

local message_levels = { levels.ERROR, levels.WARN, levels.INFO }

---@private
---@param event lockstep.Event
function Project:on_live_event(event)
  if event.type == 'approval.requested' then
    local title = text.one_line(text.of(event.data.title), math.max(20, vim.v.echospace - 45))
    task.notify(('%s? Answer with :Lockstep approve'):format(title), levels.WARN)
  elseif event.type == 'question.asked' then
    task.notify('The agent has a question. Answer with :Lockstep answer', levels.WARN)
  elseif event.type == 'turn.finished' or event.type == 'files.changed' then
    self.refresh_evidence()
  elseif event.type == 'command.recorded' or event.type == 'command.finished' then
    self.refresh_evidence()
  end
end

---@private
---@param method string
---@param params table
function Project:on_notification(method, params)
  local session = self.session
  if method == 'window/showMessage' then
    task.notify(params.message, message_levels[params.type])
  elseif method == 'editor/waiting' then
    self.edit_waits_for = params.reason and text.one_line(params.reason)
  elseif not session or params.sessionId ~= session.id then
    return
  elseif method == 'session/event' then
    session:receive(params.event)
    self:on_live_event(params.event)
  elseif method == 'session/delta' then
    session.transcript:stream(params)
  elseif method == 'session/failed' then
    session.transcript:notice('error', params.message)
    session.transcript:end_turn()
  end
  self.changed()
end

-- Files may have changed while the user was in another program.
vim.api.nvim_create_autocmd({ 'FocusGained', 'ShellCmdPost', 'TermLeave' }, {
  group = vim.api.nvim_create_augroup('lockstep.project', {}),
  callback = function()
    for _, project in pairs(projects) do
      project.refresh_evidence()
    end
  end,
})

return Project
