--- Answers the server's requests to the editor.
local edits = require('lockstep.edits')
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

--- Servers often clear their diagnostics just before they publish new ones.
local settle_ms = 150

---@type table<string, fun(params: table): any>
local M = {}

--- Runs a command in a buffer with some of its options changed meanwhile.
---@param buffer integer
---@param options table<string, boolean>
---@param command string
---@return boolean ok
local function run_with(buffer, options, command)
  local previous = {}
  for name, value in pairs(options) do
    previous[name] = { api.nvim_get_option_value(name, { buf = buffer }) }
    api.nvim_set_option_value(name, value, { buf = buffer })
  end
  local ok = pcall(api.nvim_buf_call, buffer, function()
    vim.cmd(command)
  end)
  for name, value in pairs(previous) do
    api.nvim_set_option_value(name, value[1], { buf = buffer })
  end
  return ok
end

---@param change lsp.TextDocumentEdit
---@return lockstep.Document?
---@return string? refusal
local function editable(change)
  local target = change.textDocument
  local document = target and sync.at_version(target.uri, target.version --[[@as integer?]])
  if not document then
    return nil, 'The buffer is not at that version.'
  elseif not vim.bo[document.buffer].modifiable or vim.bo[document.buffer].readonly then
    return nil, 'The buffer is read-only.'
  end
  return document
end

--- Neovim's own handler skips a stale edit yet reports it applied, and applies version 0 or a
--- future one unchecked.
M['workspace/applyEdit'] = function(params)
  local changes, steps = params.edit.documentChanges, {}
  if not changes then
    return { applied = false, failureReason = 'The edit names no version.' }
  end
  for _, change in ipairs(changes) do
    local document, refusal = editable(change)
    if not document or steps[document] then
      return { applied = false, failureReason = refusal or 'The edit names a buffer twice.' }
    end
    steps[document] = edits.prepare(document, change.edits)
  end
  for document, apply in pairs(steps) do
    if not document.dirty then
      document:notice_disk()
    end
    apply()
  end
  sync.flush()
  return { applied = true }
end

--- Autocommands are off so that no formatter runs, which also hides the save from other servers.
---@param document lockstep.Document
local function tell_language_servers(document)
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = document.buffer })) do
    local save = vim.tbl_get(client.server_capabilities, 'textDocumentSync', 'save')
    if save then
      client:notify('textDocument/didSave', {
        textDocument = { uri = document.uri },
        text = type(save) == 'table' and save.includeText and document:text() or nil,
      })
    end
  end
end

M['document/save'] = function(params)
  local document = sync.at_version(params.uri, params.version)
  -- Comparing the bytes stands in for `:write`'s question, which a mere `touch` would raise.
  local saved = document ~= nil
    and not vim.bo[document.buffer].readonly
    and document:read_disk() == document.disk
    and run_with(document.buffer, { fixendofline = false }, 'silent noautocmd lockmarks write! ++p')
  if document and saved then
    sync.saved(document)
    tell_language_servers(document)
  end
  return { saved = saved }
end

M['document/reload'] = function(params)
  local document = sync.at_version(params.uri, params.version)
  local disk = document and not document.dirty and document:read_disk()
  if document and disk then
    local buffer = document.buffer
    run_with(buffer, { autoread = true }, 'silent checktime ' .. buffer)
    -- `:checktime` is the gentler, but goes by the file's time.
    if document.disk ~= disk and not vim.bo[buffer].modified then
      run_with(buffer, {}, 'silent keepalt keepjumps edit')
    end
    sync.flush()
  end
  return vim.NIL
end

--- Gives language servers up to `timeout` ms to react to an edit. Neovim runs each request's
--- handler in a coroutine, so this holds up nothing else.
---@async
---@param buffer integer
---@param timeout integer
local function wait_for_diagnostics(buffer, timeout)
  local watcher
  task.await(function(done)
    vim.defer_fn(done, timeout)
    watcher = api.nvim_create_autocmd('DiagnosticChanged', {
      buffer = buffer,
      callback = task.throttled(settle_ms, done),
    })
  end)
  pcall(api.nvim_del_autocmd, watcher) -- It is gone if the buffer is.
end

M['editor/diagnostics'] = function(params)
  local document = params.waitMs and sync.find(params.uri)
  if document and #vim.lsp.get_clients({ bufnr = document.buffer }) > 0 then
    wait_for_diagnostics(document.buffer, params.waitMs)
  end
  local wanted = params.uri and vim.uv.fs_realpath(vim.uri_to_fname(params.uri))
  local found = {}
  for _, diagnostic in ipairs(vim.diagnostic.get()) do
    local buffer = diagnostic.bufnr
    local path = buffer and api.nvim_buf_is_valid(buffer) and api.nvim_buf_get_name(buffer) or ''
    local uri = vim.startswith(path, '/') and vim.uri_from_fname(path)
    local same_file = uri == params.uri or (wanted and vim.uv.fs_realpath(path) == wanted)
    if uri and (not params.uri or same_file) then
      found[#found + 1] = {
        uri = uri,
        range = {
          start = { line = diagnostic.lnum, character = diagnostic.col },
          ['end'] = { line = diagnostic.end_lnum, character = diagnostic.end_col },
        },
        severity = diagnostic.severity,
        message = text.valid(diagnostic.message),
        source = diagnostic.source and text.valid(diagnostic.source),
      }
    end
  end
  return { diagnostics = found }
end

return M
