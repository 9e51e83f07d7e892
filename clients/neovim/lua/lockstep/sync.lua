--- Keeps every running server told of every file buffer.
---
--- Each server hears of all buffers, since links and nested projects make a path a poor guide to
--- whose it is, and a server that missed one would write behind it.
local Document = require('lockstep.document')

local api = vim.api

local M = {}

--- The server takes no larger message.
local max_bytes = 60 * 1024 * 1024

---@alias lockstep.Subscriber fun(method: string, params: table)

---@type table<lockstep.Subscriber, true>
local subscribers = {}

---@type table<integer, lockstep.Document>
local documents = {}

---@type table<lockstep.Document, true>
local touched = {}

---@type lockstep.Subscriber
local function broadcast(method, params)
  for subscriber in pairs(subscribers) do
    subscriber(method, params)
  end
end

---@param document lockstep.Document
---@param send lockstep.Subscriber
local function send_state(document, send)
  send('document/state', { uri = document.uri, version = document.version, dirty = document.dirty })
end

---@param document lockstep.Document
---@param send lockstep.Subscriber
local function send_open(document, send)
  send('textDocument/didOpen', {
    textDocument = {
      uri = document.uri,
      languageId = vim.bo[document.buffer].filetype,
      version = document.version,
      text = document:text(),
    },
  })
  send_state(document, send)
end

---@param buffer integer
local function is_file(buffer)
  return api.nvim_buf_is_loaded(buffer)
    and vim.bo[buffer].buftype == ''
    and vim.startswith(api.nvim_buf_get_name(buffer), '/')
end

---@param buffer integer
local function close(buffer)
  local document = documents[buffer]
  if document then
    documents[buffer], touched[document] = nil, nil
    broadcast('textDocument/didClose', { textDocument = { uri = document.uri } })
  end
end

--- Reports what has happened to one document since its last report.
---@param document lockstep.Document
function M.report(document)
  touched[document] = nil
  if not is_file(document.buffer) then
    return close(document.buffer)
  end
  local change, dirty = document:take_change(), vim.bo[document.buffer].modified
  if change then
    broadcast('textDocument/didChange', {
      textDocument = { uri = document.uri, version = document.version },
      contentChanges = { change },
    })
  end
  if document.dirty and not dirty then
    document:notice_disk()
  end
  if change or dirty ~= document.dirty then
    document.dirty = dirty
    send_state(document, broadcast)
  end
end

--- Reports as soon as Neovim has finished what it is doing.
---@param document lockstep.Document?
local function touch(document)
  if document and not touched[document] then
    touched[document] = true
    vim.schedule(function()
      if touched[document] then
        M.report(document)
      end
    end)
  end
end

---@param buffer integer
local function open(buffer)
  if documents[buffer] or not is_file(buffer) then
    return
  elseif vim.b[buffer].lockstep_borrowed then
    -- It was loaded only for a language server, unless the user has taken it up since.
    if #vim.fn.win_findbuf(buffer) == 0 and not vim.bo[buffer].modified then
      return
    end
    vim.b[buffer].lockstep_borrowed = nil
  end
  local name = api.nvim_buf_get_name(buffer)
  local size = api.nvim_buf_get_offset(buffer, api.nvim_buf_line_count(buffer))
  if size > max_bytes or vim.fn.isdirectory(name) == 1 then
    return
  end
  local document = Document.new(buffer)
  documents[buffer] = document
  api.nvim_buf_attach(buffer, false, {
    on_lines = function(_, _, _, first, old_last, new_last)
      if documents[buffer] ~= document then
        return true
      end
      document:note_lines(first, old_last, new_last)
      touch(document)
    end,
    on_reload = function()
      if documents[buffer] == document then
        document.disk = document:read_disk()
        document:note_everything()
        touch(document)
      end
    end,
    on_detach = function()
      if documents[buffer] == document then
        close(buffer)
      end
    end,
  })
  send_open(document, broadcast)
end

--- Closes a buffer that has been renamed, and opens one that is new or has become a file.
---@param buffer integer
local function reconcile(buffer)
  if documents[buffer] and documents[buffer].path ~= api.nvim_buf_get_name(buffer) then
    close(buffer)
  end
  open(buffer)
end

--- Reports everything now, also what was done with autocommands off. Precedes every request.
function M.flush()
  if not next(subscribers) then
    return
  end
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    reconcile(buffer)
  end
  for _, document in pairs(documents) do
    M.report(document)
  end
end

--- Reports that the buffer has just been written to its file.
---@param document lockstep.Document
function M.saved(document)
  document.disk = document:read_disk()
  M.report(document)
  broadcast('textDocument/didSave', { textDocument = { uri = document.uri } })
  send_state(document, broadcast)
end

---@param uri string?
---@return lockstep.Document?
function M.find(uri)
  for _, document in pairs(documents) do
    if document.uri == uri then
      return document
    end
  end
end

---@param buffer integer
---@return lockstep.Document?
function M.of_buffer(buffer)
  return documents[buffer]
end

--- The document, if it is at exactly this version. Every line is compared before saying so.
---@param uri string
---@param version integer?
---@return lockstep.Document?
function M.at_version(uri, version)
  M.flush()
  local document = M.find(uri)
  if document then
    document:note_everything()
    M.report(document)
    return document.version == version and document or nil
  end
end

local function watch()
  local group = api.nvim_create_augroup('lockstep.sync', {})
  local function on(events, pattern, callback)
    api.nvim_create_autocmd(events, { group = group, pattern = pattern, callback = callback })
  end
  on({ 'BufReadPost', 'BufNewFile', 'BufEnter', 'BufFilePost' }, '*', function(event)
    reconcile(event.buf)
  end)
  on('BufWritePost', '*', function(event)
    reconcile(event.buf)
    local document = documents[event.buf]
    if document and vim.fn.fnamemodify(event.file, ':p') == document.path then
      M.saved(document)
    end
  end)
  on('OptionSet', { 'fileformat', 'endofline', 'modified', 'buftype' }, function()
    touch(documents[api.nvim_get_current_buf()])
  end)
  if vim.fn.exists('##BufModifiedSet') == 1 then
    on('BufModifiedSet', '*', function(event)
      touch(documents[event.buf])
    end)
  end
end

--- Tells `subscriber` of every open file, and from then on of every change.
---@param subscriber lockstep.Subscriber
function M.subscribe(subscriber)
  if not next(subscribers) then
    -- A file that changed while nobody watched is Neovim's to reload or to ask about.
    vim.cmd.checktime()
    watch()
  end
  M.flush()
  for _, document in pairs(documents) do
    send_open(document, subscriber)
  end
  subscribers[subscriber] = true
  M.flush()
end

---@param subscriber lockstep.Subscriber
function M.unsubscribe(subscriber)
  subscribers[subscriber] = nil
  if not next(subscribers) then
    api.nvim_create_augroup('lockstep.sync', {})
    documents, touched = {}, {}
  end
end

return M
