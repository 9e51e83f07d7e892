--- Colours code with Vim's syntax files, for the languages that have no tree-sitter parser here.
local api = vim.api

--- Each byte is asked about, which is slow.
local max_bytes = 8 * 1024

local aliases = { bash = 'sh', console = 'sh', shell = 'sh', ['c++'] = 'cpp', golang = 'go' }

local M = {}

--- A hidden buffer for each syntax, since loading one takes longer than using it.
---@type table<string, integer>
local buffers = {}

--- The name comes from a model, so it must be that of an installed syntax file.
---@param language string
---@return integer?
local function buffer_for(language)
  local function installed(name)
    local plain = name and name:find('^[%w_]+$')
    return plain and api.nvim_get_runtime_file(('syntax/%s.vim'):format(name), false)[1] and name
  end
  local name = installed(aliases[language] or language)
    or language:find('^%w+$') and installed(vim.filetype.match({ filename = 'a.' .. language }))
  -- These switch highlighting on or off, or run other tools, and are no languages.
  if not name or name:find('syn') or name == 'manual' or name == '2html' or name:find('test$') then
    return nil
  end
  if not (buffers[name] and api.nvim_buf_is_loaded(buffers[name])) then
    buffers[name] = api.nvim_create_buf(false, true)
    vim.bo[buffers[name]].modeline, vim.bo[buffers[name]].undolevels = false, -1
    vim.bo[buffers[name]].syntax = name
  end
  return buffers[name]
end

--- Colours the canvas's rows from `first` up to `last`.
---@param canvas lockstep.Canvas
---@param first integer From 0.
---@param last integer
---@param language string
function M.colour(canvas, first, last, language)
  local lines = vim.list_slice(canvas.lines, first + 1, last)
  local buffer = #table.concat(lines) <= max_bytes and buffer_for(language:lower())
  if not buffer then
    return
  end
  api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  api.nvim_buf_call(buffer, function()
    for row, line in ipairs(lines) do
      local from, current = 0, 0
      for column = 1, #line + 1 do
        local id = column <= #line and vim.fn.synID(row, column, 1) or 0
        if id ~= current then
          if current ~= 0 then
            canvas:mark(first + row - 1, from, { end_col = column - 1, hl_group = current })
          end
          from, current = column - 1, id
        end
      end
    end
  end)
end

return M
