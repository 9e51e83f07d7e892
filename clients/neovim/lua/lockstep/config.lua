--- The user's options. They come from `setup()` alone, never from a variable or a project's file.
local M = {}

--- How to reach the machine that has a folder's files.
---@class lockstep.Via
---@field command string Runs a program there, such as `ssh HOST`.
---@field remote_root? string The folder's path there, if that differs.

---@class lockstep.Options
---@field binary? string An absolute path, or a name to find on PATH.
---@field settings? table Lockstep's own settings, as in its config.json.
---@field via? table<string, lockstep.Via> By folder, for projects whose server runs elsewhere.
---@field root_markers? string[] What marks a project's root; without one it is the current folder.
---@field side? 'left'|'right' Where the chat opens.
---@field width? number The chat's width: columns, or below 1 a share of the screen.
---@field marks? boolean Whether the agent's changes are marked in their buffers.
---@field test_patterns? string[] Lua patterns for test runs that the server does not know.

---@class lockstep.Config: lockstep.Options
---@field binary string
---@field settings table
---@field via table<string, lockstep.Via>
---@field root_markers string[]
---@field side 'left'|'right'
---@field width number
---@field marks boolean
---@field test_patterns string[]
local defaults = {
  binary = 'lockstep',
  settings = {},
  via = {},
  root_markers = { '.git', '.hg', '.jj', '.lockstep' },
  side = 'right',
  width = 0.4,
  marks = true,
  test_patterns = {},
}

M.values = vim.deepcopy(defaults)

--- What a project may set.
local harmless = { marks = true, side = true, test_patterns = true, width = true }

local project_scripts = { ['.nvim.lua'] = true, ['.nvimrc'] = true, ['.exrc'] = true }

--- Whether the caller is, or was called by, a project's own 'exrc' file.
local function called_by_project()
  local found = project_scripts[vim.fs.basename(vim.fn.expand('<sfile>'))]
  local level, frame = 2, debug.getinfo(2, 'S')
  while frame and not found do
    found = project_scripts[vim.fs.basename(frame.source:sub(2))]
    level = level + 1
    frame = debug.getinfo(level, 'S')
  end
  return found
end

---@param folder any
---@param entry any
local function is_via(folder, entry)
  if type(folder) ~= 'string' or not folder:find('^~?/') or type(entry) ~= 'table' then
    return false
  end
  return type(entry.command) == 'string'
    and type(entry.remote_root or '') == 'string'
    and vim.tbl_count(entry) == (entry.remote_root and 2 or 1)
end

---@param options lockstep.Options
function M.set(options)
  local values = vim.deepcopy(M.values)
  for name, value in pairs(options) do
    if defaults[name] == nil then
      local known = table.concat(vim.fn.sort(vim.tbl_keys(defaults)), ', ')
      error(('Lockstep has no option "%s". It has: %s.'):format(name, known), 0)
    end
    vim.validate('Lockstep option ' .. name, value, type(defaults[name]))
    if not harmless[name] and called_by_project() then
      local message = 'Lockstep: ignored "%s", which a project cannot set. Move it to init.lua.'
      vim.notify(message:format(name), vim.log.levels.WARN)
    else
      values[name] = vim.deepcopy(value)
    end
  end
  if values.side ~= 'left' and values.side ~= 'right' then
    error('Lockstep option side: expected "left" or "right".', 0)
  end
  if values.width <= 0 then
    error('Lockstep option width: expected a number above 0.', 0)
  end
  if not vim.iter(pairs(values.via)):all(is_via) then
    local example = "{ ['/folder'] = { command = 'ssh HOST', remote_root = '/folder/there' } }"
    error(('Lockstep option via: expected %s.'):format(example), 0)
  end
  M.values = values
end

return M
