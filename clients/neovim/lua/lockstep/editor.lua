--- Answers the server's requests to the editor.
local busy = require('lockstep.busy')
local disk = require('lockstep.disk')
local edits = require('lockstep.edits')
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

--- Servers often clear their diagnostics just before they publish new ones.
local settle_ms = 150

---@type table<string, fun(params: table): any>
local M = {}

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
---@param changes? lsp.TextDocumentEdit[]
---@return lsp.ApplyWorkspaceEditResult
local function apply(changes)
  if not changes then
    return { applied = false, failureReason = 'The edit names no version.' }
  end
  local steps = {}
  for _, change in ipairs(changes) do
    local document, refusal = editable(change)
    if not document or steps[document] then
      return { applied = false, failureReason = refusal or 'The edit names a buffer twice.' }
    end
    steps[document] = edits.prepare(document, change.edits)
  end
  for document, step in pairs(steps) do
    if not document.dirty then
      document:notice_disk()
    end
    step()
  end
  sync.flush()
  return { applied = true }
end

---@param edit lsp.WorkspaceEdit
---@return lockstep.Change[]
local function changes_of(edit)
  local changes = {}
  for _, change in ipairs(edit.documentChanges or {}) do
    local document = change.textDocument and sync.find(change.textDocument.uri)
    if document then
      table.insert(changes, { buffer = document.buffer, spans = edits.spans(change.edits) })
    end
  end
  return changes
end

M['editor/checkEdit'] = function(params)
  local reason = busy.reason(changes_of(params.edit), params.waitedMs or 0)
  return reason and { busy = reason } or vim.empty_dict()
end

M['workspace/applyEdit'] = function(params)
  local answer
  local reason = busy.attempt(changes_of(params.edit), params.waitedMs or 0, function()
    answer = apply(params.edit.documentChanges)
  end)
  return answer or { applied = false, busy = reason, failureReason = reason }
end

--- Runs `action` once that is harmless, if the document is then still at the version.
---@async
---@param target {uri: string, version: integer}
---@param spans lockstep.Span[]
---@param limit_ms number
---@param action fun(document: lockstep.Document)
local function when_free(target, spans, limit_ms, action)
  busy.retry(limit_ms, function(waited_ms)
    local known = sync.find(target.uri)
    if not known or known.version ~= target.version then
      return nil
    end
    return busy.attempt({ { buffer = known.buffer, spans = spans } }, waited_ms, function()
      local document = sync.at_version(target.uri, target.version)
      if document then
        action(document)
      end
    end)
  end)
end

M['document/save'] = function(params)
  local saved = false
  when_free(params, {}, busy.answer_within_ms, function(document)
    saved = disk.save(document)
  end)
  return { saved = saved }
end

--- The server asks only once, so this goes on waiting after it has answered.
---@param target {uri: string, version: integer}
local function reload(target)
  task.run(function()
    when_free(target, { { first = 1, last = math.huge, shifts = true } }, math.huge, disk.reload)
  end)
end

M['document/reload'] = function(params)
  reload(params)
  return vim.NIL
end

--- A new name shifts nothing. So only a running command holds it up, or work in a buffer that has
--- the name already and must give way.
---@param old_uri string
---@param new_uri string
---@return string? reason
---@return lockstep.Document? moved
local function follow(old_uri, new_uri)
  sync.flush()
  local document, rival, moved = sync.find(old_uri), sync.find(new_uri), nil
  if not document then
    return nil
  end
  local in_use = rival and not rival.dirty and rival.buffer == api.nvim_get_current_buf()
  local reason = busy.everywhere() or in_use and vim.fn.mode(1) ~= 'n' and 'the name is in use'
  if not reason then
    moved = disk.follow(document, vim.uri_to_fname(new_uri))
  end
  -- Neovim takes the file's new time for granted, and would not notice a changed text.
  if moved and moved:read_disk() ~= moved.disk then
    reload({ uri = moved.uri, version = moved.version })
  end
  return reason or nil, moved
end

M['document/moved'] = function(params)
  local reason, moved
  local function attempt()
    reason, moved = follow(params.oldUri, params.newUri)
    return reason
  end
  busy.retry(busy.answer_within_ms, attempt)
  if reason then
    -- The buffer must still follow, or its next save would bring the old file back.
    task.run(function()
      busy.retry(math.huge, function()
        return vim.uv.fs_stat(vim.uri_to_fname(params.newUri)) and attempt()
      end)
    end)
  end
  return { moved = moved ~= nil }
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
