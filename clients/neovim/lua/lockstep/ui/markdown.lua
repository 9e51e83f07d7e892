--- Highlights one message at a time, so that an unclosed fence cannot colour what follows it.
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

return M
