--- Highlights one message at a time, so that an unclosed fence cannot colour what follows it.
local task = require('lockstep.task')
local text = require('lockstep.text')

local M = {}

--- Above these sizes a message is shown plain: a streaming one is parsed anew at every redraw.
local max_streaming_bytes, max_bytes = 8 * 1024, 256 * 1024

--- Only punctuation is ever hidden. A link's address stays in view.
local concealed = { emphasis_delimiter = true, code_span_delimiter = true }

---@param canvas lockstep.Canvas
---@param top integer
---@param source string
local function highlight(canvas, top, source)
  local parser = vim.treesitter.get_string_parser(source, 'markdown')
  parser:parse(true)
  parser:for_each_tree(function(tree, language_tree)
    local language = language_tree:lang()
    local query = vim.treesitter.query.get(language, 'highlights')
    if not query then
      return
    end
    for id, node in query:iter_captures(tree:root(), source) do
      local name, first, first_column, last, last_column = query.captures[id], node:range()
      local conceal = name == 'conceal' and concealed[node:type()] and '' or nil
      for row = first, math.min(last, #canvas.lines - top - 1) do
        local from = row == first and first_column or 0
        local to = row == last and last_column or #canvas.lines[top + row + 1]
        if name == 'markup.raw.block' and (row < last or to > 0) then
          canvas:mark(top + row, 0, { line_hl_group = 'LockstepCode' })
        elseif to > from and name ~= 'spell' and name ~= 'nospell' and not name:find('^_') then
          local group = ('@%s.%s'):format(name, language)
          canvas:mark(top + row, from, { end_col = to, hl_group = group, conceal = conceal })
        end
      end
    end
  end)
end

---@param canvas lockstep.Canvas
---@param content string
---@param streaming? boolean
function M.add(canvas, content, streaming)
  local top, lines = #canvas.lines, text.lines(content)
  vim.list_extend(canvas.lines, lines)
  if #content <= (streaming and max_streaming_bytes or max_bytes) then
    -- Some builds of Neovim come without parsers.
    pcall(highlight, canvas, top, table.concat(lines, '\n') .. '\n')
  end
end

--- Yanks the block of code at the cursor, or else the last one before it.
function M.yank_code()
  local cursor, fence, code = vim.fn.line('.'), nil, nil
  for row, line in ipairs(vim.api.nvim_buf_get_lines(0, 0, -1, true)) do
    local marks, rest = line:match('^%s*([`~][`~][`~]+)%s*(.*)')
    if fence and marks and rest == '' and vim.startswith(marks, fence) then
      fence = nil
    elseif fence and code then
      table.insert(code, line)
    elseif row > cursor then
      break
    elseif marks then
      fence, code = marks, {}
    end
  end
  vim.fn.setreg(vim.v.register, code or task.fail('There is no block of code here.'), 'l')
  task.notify(('Yanked %s.'):format(text.count(#code, 'line')))
end

return M
