--- What the plugin keeps between runs of Neovim: small JSON files that only their owner can read.
local M = {}

--- Each format has a folder, so that no release misreads or overwrites the files of another.
local format = 'v1'

---@param root string
---@param name string
local function path_of(root, name)
  local project = vim.fn.sha256(root):sub(1, 16)
  local folder = vim.fs.joinpath(vim.fn.stdpath('state'), 'lockstep', format, project)
  return vim.fs.joinpath(folder, (name:gsub('[^%w.-]', '_')))
end

---@param root string
---@param name string
---@return boolean
function M.has(root, name)
  return vim.uv.fs_stat(path_of(root, name)) ~= nil
end

--- A missing or damaged file reads as an empty table.
---@param root string
---@param name string
---@return table
function M.read(root, name)
  local file = io.open(path_of(root, name), 'rb')
  if not file then
    return {}
  end
  local ok, value = pcall(vim.json.decode, file:read('*a'))
  file:close()
  return ok and type(value) == 'table' and value or {}
end

--- Replaces the file in one step. An empty table removes it.
---@param root string
---@param name string
---@param value table
function M.write(root, name, value)
  local path = path_of(root, name)
  if not next(value) then
    vim.uv.fs_unlink(path)
    return
  end
  local temporary, bytes = ('%s.%d'):format(path, vim.uv.os_getpid()), vim.json.encode(value)
  pcall(vim.fn.mkdir, vim.fs.dirname(path), 'p', '0700')
  local file = vim.uv.fs_open(temporary, 'w', tonumber('600', 8))
  local written = file and vim.uv.fs_write(file, bytes)
  if file then
    vim.uv.fs_close(file)
  end
  if written ~= #bytes or not vim.uv.fs_rename(temporary, path) then
    vim.uv.fs_unlink(temporary)
    local message = 'Lockstep: cannot write in %s, so unsent prompts will not outlast Neovim.'
    vim.notify_once(message:format(vim.fs.dirname(path)), vim.log.levels.WARN)
  end
end

return M
