--- One run of `lockstep serve`, from its start to its exit.
local busy = require('lockstep.busy')
local config = require('lockstep.config')
local editor = require('lockstep.editor')
local install_command = require('lockstep.binary').install_command
local language = require('lockstep.language')
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local via = require('lockstep.via')

--- A server that has these has every method that the plugin uses.
local newest_methods = { 'setup/next', 'marks/list', 'context/complete', 'session/attach' }

local too_old = 'The lockstep program is older than this plugin, so %s. Update it with: '
  .. install_command

---@class lockstep.Server
---@field methods string[] Those that it says it has.
---@field package root string
---@field package has_language_servers? boolean As last reported.
---@field package rpc vim.lsp.rpc.PublicClient
---@field package pending table<function, true>
---@field package subscriber lockstep.Subscriber
---@field package exited? string
---@field package cancellations integer How many of its requests the server has taken back.
local Server = {}
Server.__index = Server

---@class lockstep.ServerListener
---@field on_notification fun(method: string, params: table)
---@field on_offer async fun(params: lsp.ShowMessageRequestParams): lsp.MessageActionItem?
---@field on_buffer_change fun(uri: string)
---@field on_exit fun(how: string)

--- Neovim 0.12 decodes null as `vim.NIL`, and 0.11 leaves it out.
local function without_nulls(value)
  if value == vim.NIL then
    return nil
  elseif type(value) == 'table' then
    for key, item in pairs(value) do
      if item ~= vim.NIL or type(key) == 'string' then
        value[key] = without_nulls(item)
      end
    end
  end
  return value
end

--- An older server sends an edit only once, so the edit is tried again here while the user is busy.
---@async
---@param server lockstep.Server
---@param listener lockstep.ServerListener
---@param params table
---@return lsp.ApplyWorkspaceEditResult
local function hold_edit(server, listener, params)
  local cancellations, answer = server.cancellations, {}
  busy.retry(busy.answer_within_ms, function(waited_ms)
    if server.exited or server.cancellations ~= cancellations then
      return nil
    end
    answer = editor['workspace/applyEdit']({ edit = params.edit, waitedMs = waited_ms })
    listener.on_notification('editor/waiting', { reason = answer.busy })
    return answer.busy
  end)
  listener.on_notification('editor/waiting', {})
  return answer
end

---@param binary string
---@param root string
---@param listener lockstep.ServerListener
---@return lockstep.Server
function Server.spawn(binary, root, listener)
  local self = setmetatable({ root = root, methods = {}, pending = {}, cancellations = 0 }, Server)
  self.subscriber = function(method, params)
    self:notify(method, params)
    if method == 'textDocument/didChange' then
      listener.on_buffer_change(params.textDocument.uri)
    end
  end
  self.rpc = vim.lsp.rpc.start(vim.list_extend({ binary, 'serve' }, via.arguments(root)), {
    server_request = function(method, params)
      params = without_nulls(params) or {}
      if language.requests[method] then
        return language.answer(method, params, root)
      elseif method == 'window/showMessageRequest' then
        return listener.on_offer(params) or vim.NIL
      elseif not editor[method] then
        return nil, vim.lsp.rpc.rpc_response_error(vim.lsp.protocol.ErrorCodes.MethodNotFound)
      elseif method == 'workspace/applyEdit' and not params.waitedMs then
        return hold_edit(self, listener, params)
      end
      return editor[method](params)
    end,
    notification = function(method, params)
      if method == '$/cancelRequest' then
        self.cancellations = self.cancellations + 1
      end
      listener.on_notification(method, without_nulls(params) or {})
    end,
    on_error = function(_, problem)
      task.notify('Bad message from the server: ' .. tostring(problem), vim.log.levels.ERROR)
    end,
    on_exit = vim.schedule_wrap(function(code, signal)
      self.exited = signal ~= 0 and 'signal ' .. signal or 'exit code ' .. code
      sync.unsubscribe(self.subscriber)
      for finish in pairs(self.pending) do
        finish(self:stopped())
      end
      listener.on_exit(self.exited)
    end),
  }, { cwd = root })
  return self
end

---@package
---@return lockstep.Failure
function Server:stopped()
  local message = 'The server stopped (%s). Its messages are in %s.'
  return { message = message:format(self.exited or 'closed', vim.lsp.log.get_filename()) }
end

---@async
---@return lockstep.Failure?
function Server:initialize()
  local root, requests = self.root, { 'editor/checkEdit', 'document/moved' }
  local uri, settings = vim.uri_from_fname(root), config.values.settings
  local result, failure = self:try('initialize', {
    processId = vim.uv.os_getpid(),
    clientInfo = { name = 'Neovim', version = tostring(vim.version()) },
    rootUri = uri,
    workspaceFolders = { { uri = uri, name = vim.fs.basename(root) } },
    initializationOptions = next(settings) and settings or nil,
    capabilities = {
      general = { positionEncodings = { 'utf-8' } },
      workspace = { applyEdit = true, workspaceEdit = { documentChanges = true } },
      experimental = {
        lockstep = {
          version = 1,
          requests = vim.list_extend(requests, vim.tbl_keys(language.requests)),
          questions = true,
          languageServers = false,
        },
      },
    },
  })
  if failure then
    return failure
  elseif vim.tbl_get(result, 'capabilities', 'experimental', 'lockstep', 'version') ~= 1 then
    return { message = 'The server does not speak this protocol. Update it and this plugin.' }
  end
  self.methods = result.capabilities.experimental.lockstepMethods or {}
  if not vim.iter(newest_methods):all(function(method)
    return vim.list_contains(self.methods, method)
  end) then
    task.notify(too_old:format('some commands will fail'), vim.log.levels.WARN)
  end
  self:notify('initialized', vim.empty_dict())
  sync.subscribe(self.subscriber)
  self.has_language_servers = false
  self:report_language_servers()
end

--- Ends the task unless the server has this method.
---@param method string
function Server:require(method)
  if not vim.list_contains(self.methods, method) then
    task.fail(too_old:format('it lacks ' .. method))
  end
end

--- The model is offered the language tools only while something can answer them.
function Server:report_language_servers()
  local available = #language.clients(self.root) > 0
  if self.has_language_servers == not available then
    self.has_language_servers = available
    self:notify('editor/languageServers', { available = available })
  end
end

---@param method string
---@param params? table
function Server:notify(method, params)
  self.rpc.notify(method, params)
end

--- Sends a request that sees every change made so far, and waits for its answer.
---@async
---@param method string
---@param params? table
---@return any result
---@return lockstep.Failure? failure
function Server:try(method, params)
  sync.flush()
  self:report_language_servers()
  local failure, result = task.await(function(done)
    local function finish(...)
      self.pending[finish] = nil
      done(...)
    end
    -- Neovim drops the answer to a cancelled request, and calls only this.
    local function on_any_answer()
      vim.schedule(function()
        finish({ message = 'Cancelled.' })
      end)
    end
    self.pending[finish] = true
    self.rpc.request(method, params, finish, on_any_answer)
    if self.exited then
      finish(self:stopped())
    end
  end)
  if failure and failure.code == vim.lsp.protocol.ErrorCodes.MethodNotFound then
    failure.message = too_old:format('it lacks ' .. method)
  end
  return without_nulls(result), failure
end

--- As `try`, but a failure ends the task.
---@async
---@param method string
---@param params? table
---@return any
function Server:request(method, params)
  local result, failure = self:try(method, params)
  if failure then
    task.fail(failure.message)
  end
  return result
end

--- For a server that has not answered `initialize`, and so holds nothing.
function Server:kill()
  self.rpc.terminate()
end

--- Returns once the process has ended, and so has let go of its sessions.
---@async
function Server:stop()
  vim.defer_fn(function()
    if not self.exited then
      self.rpc.terminate()
    end
  end, 5000)
  self:try('shutdown')
  self:notify('exit')
  if not self.exited then
    task.await(function(done)
      self.pending[done] = true
    end)
  end
end

return Server
