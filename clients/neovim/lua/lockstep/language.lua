--- Answers the server's questions about code from the language servers of `vim.lsp`.
local busy = require('lockstep.busy')
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

local answer_within_ms = 20000

local M = {}

--- The language servers that work in this project and can navigate its code.
---@param root string
---@return vim.lsp.Client[]
function M.clients(root)
  return vim.tbl_filter(function(client)
    local here = client.root_dir and vim.fs.relpath(root, client.root_dir)
      or vim.iter(vim.tbl_keys(client.attached_buffers)):any(function(buffer)
        local name = api.nvim_buf_is_valid(buffer) and api.nvim_buf_get_name(buffer) or ''
        return vim.startswith(name, '/') and vim.fs.relpath(root, name) ~= nil
      end)
    return here and not client:is_stopped()
  end, vim.lsp.get_clients({ method = 'textDocument/definition' }))
end

--- The loaded buffer of a file, by whichever of its names.
---@param uri string
---@return integer?
local function buffer_of(uri)
  local path = vim.uri_to_fname(uri)
  local real = vim.uv.fs_realpath(path)
  return vim.iter(api.nvim_list_bufs()):find(function(buffer)
    local name = api.nvim_buf_is_loaded(buffer) and api.nvim_buf_get_name(buffer)
    return name == path or name and real ~= nil and vim.uv.fs_realpath(name) == real
  end)
end

--- The running language servers for a buffer's type: those whose root has it, if any does.
---@param buffer integer
---@param root string
---@return vim.lsp.Client[]
local function clients_for(buffer, root)
  local filetype, path = vim.bo[buffer].filetype, api.nvim_buf_get_name(buffer)
  local fitting = vim.tbl_filter(function(client)
    return vim.list_contains(vim.tbl_get(client.config, 'filetypes') or {}, filetype)
      or vim.iter(vim.tbl_keys(client.attached_buffers)):any(function(other)
        return api.nvim_buf_is_loaded(other) and vim.bo[other].filetype == filetype
      end)
  end, M.clients(root))
  local around = vim.tbl_filter(function(client)
    return client.root_dir ~= nil and vim.fs.relpath(client.root_dir, path) ~= nil
  end, fitting)
  return #around > 0 and around or fitting
end

--- The agent may have written the file, so neither its modelines nor any autocommand is run. One
--- could start a language server that builds the project, outside the sandbox.
---@param path string
---@param root string
---@return integer buffer
local function borrow(path, root)
  local buffer, events, modelines = vim.fn.bufadd(path), vim.o.eventignore, vim.o.modelines
  vim.b[buffer].lockstep_borrowed = true
  vim.o.eventignore, vim.o.modelines = 'all', 0
  pcall(vim.fn.bufload, buffer) -- It is loaded in spite of a swap file's warning.
  pcall(function()
    vim.bo[buffer].filetype = vim.filetype.match({ buf = buffer }) or ''
  end)
  vim.o.eventignore, vim.o.modelines = events, modelines
  for _, client in ipairs(clients_for(buffer, root)) do
    vim.lsp.buf_attach_client(buffer, client.id)
  end
  return buffer
end

--- Unloads a borrowed buffer, or sets it up as usual if the user has taken it up.
---@param buffer integer
local function give_back(buffer)
  if #vim.fn.win_findbuf(buffer) == 0 and vim.b[buffer].lockstep_borrowed then
    -- Not wiped, since a quickfix list or a jump may refer to it.
    pcall(api.nvim_buf_delete, buffer, { unload = true })
  end
  vim.b[buffer].lockstep_borrowed = nil
  if api.nvim_buf_is_loaded(buffer) then
    api.nvim_buf_call(buffer, function()
      vim.cmd('silent! doautocmd BufReadPost')
    end)
  end
end

--- How many requests use each buffer that was loaded only for them.
---@type table<integer, integer>
local borrowed = {}

--- Runs `action` on a file's buffer, which is loaded out of sight for that long if need be.
---@async
---@param uri string
---@param root string
---@param action fun(buffer: integer): table
---@return table
local function with_buffer(uri, root, action)
  busy.retry(busy.answer_within_ms, busy.everywhere)
  local buffer, path = buffer_of(uri), vim.uri_to_fname(uri)
  if buffer and not borrowed[buffer] then
    return action(buffer)
  elseif not buffer then
    if vim.fn.filereadable(path) == 0 then
      task.fail(('%s cannot be read.'):format(path))
    end
    buffer = borrow(path, root)
  end
  borrowed[buffer] = (borrowed[buffer] or 0) + 1
  local ok, result = pcall(action, buffer)
  borrowed[buffer] = borrowed[buffer] > 1 and borrowed[buffer] - 1 or nil
  if not borrowed[buffer] and api.nvim_buf_is_valid(buffer) then
    give_back(buffer)
  end
  return ok and result or error(result, 0)
end

---@async
---@param client vim.lsp.Client
---@param method string
---@param params table
---@param buffer? integer
---@return any result
---@return string? problem
local function try(client, method, params, buffer)
  local id
  local failure, result = task.await(function(done)
    id = select(2, client:request(method, params, done, buffer))
    vim.defer_fn(function()
      done({ message = 'it did not answer in time' })
    end, id and answer_within_ms or 0)
  end)
  if id and client.requests[id] then
    client:cancel_request(id)
  end
  return result ~= vim.NIL and result or nil, failure and client.name .. ': ' .. failure.message
end

--- Has a language server take in all unsaved text. Neovim sends changes late, but before any
--- notification; and a server has parsed a file once it can list its symbols.
---@async
---@param client vim.lsp.Client
local function catch_up(client)
  ---@diagnostic disable-next-line: param-type-mismatch
  client:notify('$/lockstep', vim.empty_dict()) -- LSP lets a server ignore any `$/` notification.
  for _, buffer in ipairs(vim.tbl_keys(client.attached_buffers)) do
    local method = 'textDocument/documentSymbol'
    local unsaved = api.nvim_buf_is_loaded(buffer) and vim.bo[buffer].modified
    if unsaved and client:supports_method(method, buffer) then
      try(client, method, { textDocument = { uri = vim.uri_from_bufnr(buffer) } }, buffer)
    end
  end
end

--- Asks a buffer's language servers in turn, until one has something to say.
---@async
---@param buffer integer
---@param method string
---@param position? lsp.Position In bytes.
---@param extra? table
---@return table result
---@return vim.lsp.Client
local function ask(buffer, method, position, extra)
  local clients, problem = vim.lsp.get_clients({ bufnr = buffer, method = method }), nil
  if #clients == 0 then
    local name = vim.fs.basename(api.nvim_buf_get_name(buffer))
    task.fail(('No language server in Neovim answers %s for %s.'):format(method, name))
  end
  for _, client in ipairs(clients) do
    catch_up(client)
    local params = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
    if position then
      local line = api.nvim_buf_get_lines(buffer, position.line, position.line + 1, false)[1] or ''
      local column = vim.str_utfindex(line, client.offset_encoding, position.character, false)
      params.position = { line = position.line, character = column }
    end
    local result, failed = try(client, method, vim.tbl_extend('error', params, extra or {}), buffer)
    if result and next(result) then
      return result, client
    end
    problem = problem or failed
  end
  return problem and task.fail(problem) or {}, clients[1]
end

--- A function that gives a client's ranges in bytes, reading each file once.
---@param client vim.lsp.Client
---@return fun(uri: string, range: lsp.Range): lsp.Range
local function byte_ranges(client)
  local files = vim.defaulttable(function(uri)
    local buffer = buffer_of(uri)
    if buffer then
      return api.nvim_buf_get_lines(buffer, 0, -1, true)
    end
    local ok, lines = pcall(vim.fn.readfile, vim.uri_to_fname(uri))
    return ok and lines or {}
  end)
  return function(uri, range)
    local function convert(position)
      local column = position.character
      if column > 0 and client.offset_encoding ~= 'utf-8' then
        local line = text.valid(files[uri][position.line + 1] or '')
        column = vim.str_byteindex(line, client.offset_encoding, column, false)
      end
      return { line = position.line, character = column }
    end
    return { start = convert(range.start), ['end'] = convert(range['end']) }
  end
end

---@param method string
---@param extra? table
local function locations(method, extra)
  return function(params, root)
    return with_buffer(params.uri, root, function(buffer)
      local result, client = ask(buffer, method, params.position, extra)
      local in_bytes, found = byte_ranges(client), {}
      for _, place in ipairs(result.uri and { result } or result) do
        local uri = place.targetUri or place.uri
        if vim.startswith(uri, 'file:') then
          local range = in_bytes(uri, place.targetSelectionRange or place.range)
          table.insert(found, { uri = uri, range = range })
        end
      end
      return { locations = found }
    end)
  end
end

--- Flattens either of LSP's two forms of symbol into `found`.
---@param found table[]
---@param client vim.lsp.Client
---@param symbols table[]
---@param document_uri? string
local function add_symbols(found, client, symbols, document_uri)
  local in_bytes = byte_ranges(client)
  local function add(symbol, container)
    local location = symbol.location or { uri = document_uri, range = symbol.range }
    container = container or symbol.containerName
    if location.range and vim.startswith(location.uri, 'file:') then
      table.insert(found, {
        name = symbol.name,
        kind = tostring(vim.lsp.protocol.SymbolKind[symbol.kind] or 'symbol'):lower(),
        container = type(container) == 'string' and container ~= '' and container or nil,
        uri = location.uri,
        range = in_bytes(location.uri, location.range),
      })
    end
    for _, child in ipairs(type(symbol.children) == 'table' and symbol.children or {}) do
      add(child, symbol.name)
    end
  end
  for _, symbol in ipairs(symbols) do
    add(symbol)
  end
end

--- Each runs in the coroutine of its request, and fails as a task does.
---@type table<string, fun(params: table, root: string): table>
M.requests = {
  ['editor/definition'] = locations('textDocument/definition'),
  ['editor/references'] = locations('textDocument/references', {
    context = { includeDeclaration = true },
  }),
}

M.requests['editor/symbols'] = function(params, root)
  local found, problem, answered = {}, nil, false
  if params.uri then
    return with_buffer(params.uri, root, function(buffer)
      local symbols, client = ask(buffer, 'textDocument/documentSymbol')
      add_symbols(found, client, symbols, params.uri)
      return { symbols = found }
    end)
  end
  for _, client in ipairs(M.clients(root)) do
    if client:supports_method('workspace/symbol') then
      catch_up(client)
      local symbols, failed = try(client, 'workspace/symbol', { query = params.query or '' })
      add_symbols(found, client, symbols or {})
      problem, answered = problem or failed, answered or not failed
    end
  end
  if not answered then
    task.fail(problem or 'No language server in Neovim lists the symbols of this project.')
  end
  return { symbols = found }
end

--- The version of each buffer that the server knows.
---@return table<integer, integer>
local function versions()
  sync.flush()
  local all = {}
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    all[buffer] = (sync.of_buffer(buffer) or {}).version
  end
  return all
end

---@param edit lsp.WorkspaceEdit
---@return table<string, lsp.TextEdit[]> by_uri
local function edits_of(edit)
  if type(edit.documentChanges) ~= 'table' then
    return type(edit.changes) == 'table' and edit.changes or {}
  end
  local by_uri = {}
  for _, change in ipairs(edit.documentChanges) do
    if change.kind then
      task.fail('This rename would also create, move or delete files, which is not supported.')
    end
    local uri = change.textDocument.uri
    by_uri[uri] = vim.list_extend(by_uri[uri] or {}, change.edits)
  end
  return by_uri
end

M.requests['editor/rename'] = function(params, root)
  local before = versions()
  return with_buffer(params.uri, root, function(asked)
    local new_name = { newName = params.newName }
    local edit, client = ask(asked, 'textDocument/rename', params.position, new_name)
    local in_bytes, now, changes = byte_ranges(client), versions(), {}
    for uri, edits in vim.spairs(edits_of(edit)) do
      local buffer, name = buffer_of(uri), vim.fs.basename(vim.uri_to_fname(uri))
      if buffer and now[buffer] ~= before[buffer] then
        task.fail(('%s changed while %s worked. Try again.'):format(name, client.name))
      elseif buffer and vim.bo[buffer].modified and not client.attached_buffers[buffer] then
        task.fail(('%s has unsaved text that %s cannot see.'):format(name, client.name))
      end
      local document = buffer and sync.of_buffer(buffer)
      table.insert(changes, {
        uri = document and document.uri or uri,
        version = document and document.version,
        edits = vim.tbl_map(function(each)
          return { range = in_bytes(uri, each.range), newText = each.newText }
        end, edits),
      })
    end
    return { changes = changes }
  end)
end

--- The result of one of `requests`, or else its error.
---@async
---@param method string
---@param params table
---@param root string
---@return table?
---@return lsp.ResponseError?
function M.answer(method, params, root)
  local ok, result = pcall(M.requests[method], params, root)
  if ok then
    return result
  end
  local message = type(result) == 'table' and result.message or tostring(result)
  return nil, { code = vim.lsp.protocol.ErrorCodes.RequestFailed, message = text.valid(message) }
end

return M
