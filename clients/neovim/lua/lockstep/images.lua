--- Images for a prompt, from the clipboard or from a file that is dropped on the terminal.
local task = require('lockstep.task')

local M = {}

local max_bytes = 32 * 1024 * 1024
local clipboard_timeout_ms = 5000

local mime_types = {
  gif = 'image/gif',
  jpeg = 'image/jpeg',
  jpg = 'image/jpeg',
  png = 'image/png',
  webp = 'image/webp',
}

---@param name string
---@return string?
function M.mime_type(name)
  return mime_types[name:lower():match('%.(%a+)$')]
end

---@param name string
---@param bytes string
---@return lockstep.Attachment
local function attachment(name, bytes)
  if #bytes > max_bytes then
    task.fail(('%s is over 32 MiB. Scale it down first.'):format(name))
  end
  local item = { name = name, mimeType = M.mime_type(name), data = vim.base64.encode(bytes) }
  return { name = name, item = item }
end

--- The image is read here, since it is usually outside the workspace.
---@param path string
---@return lockstep.Attachment
function M.from_file(path)
  local file, problem = io.open(path, 'rb')
  if not file then
    task.fail(assert(problem))
  end
  local bytes = assert(file):read(max_bytes + 1) or ''
  assert(file):close()
  return attachment(vim.fs.basename(path), bytes)
end

--- Neovim's own clipboard provider carries only text.
---@return string[]?
local function clipboard_command()
  local candidates = {
    { vim.fn.has('mac') == 1, { 'osascript', '-e', 'the clipboard as «class PNGf»' } },
    { vim.env.WAYLAND_DISPLAY, { 'wl-paste', '--no-newline', '--type', 'image/png' } },
    { vim.env.DISPLAY, { 'xclip', '-out', '-selection', 'clipboard', '-target', 'image/png' } },
  }
  for _, candidate in ipairs(candidates) do
    if candidate[1] and vim.fn.executable(candidate[2][1]) == 1 then
      return candidate[2]
    end
  end
end

---@async
---@return lockstep.Attachment
function M.from_clipboard()
  local command = clipboard_command()
    or task.fail('Pasting an image needs a desktop with wl-paste or xclip. Drop its file instead.')
  local run = task.await(function(done)
    vim.system(command, { timeout = clipboard_timeout_ms }, done)
  end)
  local hex = run.stdout:match('^«data PNGf(%x+)»')
  local bytes = hex and vim.text.hexdecode(hex) or run.stdout
  if not vim.startswith(bytes, '\137PNG') then
    task.fail('There is no image on the clipboard.')
  end
  return attachment('clipboard.png', bytes)
end

--- Splits text as a shell does, which is how terminals quote the files that are dropped on them.
---@param line string
---@return string[]
local function shell_words(line)
  local P, S, C, Cs = vim.lpeg.P, vim.lpeg.S, vim.lpeg.C, vim.lpeg.Cs
  local function quoted(quote)
    return P(quote) / '' * (1 - P(quote)) ^ 0 * (P(quote) / '')
  end
  local space = S(' \t\r\n')
  local word = Cs((quoted("'") + quoted('"') + P('\\') * C(1) / '%1' + (1 - space)) ^ 1)
  return vim.lpeg.Ct((space ^ 0 * word) ^ 0):match(line)
end

---@param word string
---@return string? path
local function image_at(word)
  local path = word:find('^file:///') and vim.uri_to_fname(word) or word
  local stat = path:find('^/') and M.mime_type(path) and vim.uv.fs_stat(path)
  return stat and stat.type == 'file' and path or nil
end

--- The files that pasted text names, if it names images and nothing else.
---@param pasted string
---@return string[]?
function M.dropped(pasted)
  if not pasted:find('^%s*[\'"]?/') and not pasted:find('^file:///') then
    return nil
  end
  local whole, paths = image_at(vim.trim(pasted)), {}
  for _, word in ipairs(whole and { whole } or shell_words(pasted)) do
    local path = image_at(word)
    if not path then
      return nil
    end
    table.insert(paths, path)
  end
  return paths
end

return M
