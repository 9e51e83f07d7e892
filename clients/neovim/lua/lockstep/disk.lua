--- Saves, reloads and renames a document's buffer for the server, with none of the questions that
--- Neovim would put to the user.
local edits = require('lockstep.edits')
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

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

---@param document lockstep.Document
---@return boolean saved
function M.save(document)
  -- Comparing the bytes stands in for `:write`'s question, which a mere `touch` would raise.
  local saved = not vim.bo[document.buffer].readonly
    and document:read_disk() == document.disk
    and run_with(document.buffer, { fixendofline = false }, 'silent noautocmd lockmarks write! ++p')
  if saved then
    sync.saved(document)
    tell_language_servers(document)
  end
  return saved
end

--- Reads a clean buffer's file again. Cursors stay on their text, not on their line numbers.
---@param document lockstep.Document
function M.reload(document)
  local buffer, bytes = document.buffer, not document.dirty and document:read_disk()
  if not bytes then
    return
  end
  local restore_cursors = edits.hold_cursors(buffer)
  run_with(buffer, { autoread = true }, 'silent checktime ' .. buffer)
  -- `:checktime` is the gentler, but goes by the file's time.
  if document.disk ~= bytes and not vim.bo[buffer].modified then
    run_with(buffer, {}, 'silent keepalt keepjumps edit')
  end
  restore_cursors()
  sync.flush()
end

---@param path string
---@return integer?
local function buffer_named(path)
  return vim.iter(api.nvim_list_bufs()):find(function(buffer)
    return api.nvim_buf_get_name(buffer) == path
  end)
end

--- Takes away a buffer whose file has been replaced, and shows `heir` in its windows.
---@param buffer integer
---@param heir integer
local function replace_buffer(buffer, heir)
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    pcall(api.nvim_win_set_buf, window, heir) -- With 'winfixbuf' the window closes instead.
  end
  if api.nvim_buf_is_valid(buffer) then
    api.nvim_buf_delete(buffer, {})
  end
end

--- After `:file`, `:write` refuses to overwrite (E13) until the buffer has been written once. A
--- write that an autocommand takes over counts, and touches no file.
---@param buffer integer
local function adopt_file(buffer)
  local nothing = api.nvim_create_autocmd('BufWriteCmd', { buffer = buffer, command = '"' })
  run_with(buffer, {}, 'silent lockmarks write!')
  api.nvim_del_autocmd(nothing)
end

--- Gives a buffer the name to which its file has been moved.
---@param document lockstep.Document
---@param path string
---@return lockstep.Document? moved
function M.follow(document, path)
  local buffer, rival = document.buffer, buffer_named(path)
  if rival == buffer then
    return document
  elseif rival and vim.bo[rival].modified then
    local message = 'Both buffers are kept: %s moved to %s, which has unsaved changes.'
    local old, new = vim.fs.basename(document.path), vim.fs.basename(path)
    task.notify(text.one_line(message:format(old, new), vim.v.echospace - 15), vim.log.levels.WARN)
    return nil
  elseif rival then
    replace_buffer(rival, buffer)
  end
  local clients = vim.lsp.get_clients({ bufnr = buffer })
  for _, client in ipairs(clients) do
    vim.lsp.buf_detach_client(buffer, client.id)
  end
  local renamed = run_with(buffer, {}, 'silent keepalt file ' .. vim.fn.fnameescape(path))
  local filetype = vim.filetype.match({ filename = path })
  if renamed and filetype and filetype ~= vim.filetype.match({ filename = document.path }) then
    vim.bo[buffer].filetype, clients = filetype, {}
  end
  for _, client in ipairs(clients) do
    vim.lsp.buf_attach_client(buffer, client.id)
  end
  if not renamed then
    return nil
  end
  adopt_file(buffer)
  local leftover = buffer_named(document.path)
  if leftover then
    api.nvim_buf_delete(leftover, {})
  end
  sync.flush()
  local moved = sync.of_buffer(buffer)
  if moved then
    moved.disk = document.disk
    moved:notice_disk()
  end
  return moved
end

return M
