--- Highlights one message at a time, so that an unclosed fence cannot colour what follows it.
local syntax = require('lockstep.ui.syntax')
local tables = require('lockstep.ui.tables')
local task = require('lockstep.task')
local text = require('lockstep.text')

local M = {}

--- Above these sizes a message is shown plain: a streaming one is parsed anew at every redraw.
local max_streaming_bytes, max_bytes = 8 * 1024, 256 * 1024

--- What stands for a node. Only punctuation is ever hidden, so a link's address stays in view.
local symbols = {
  code_span_delimiter = '',
  emphasis_delimiter = '',
  fenced_code_block_delimiter = '',
  task_list_marker_checked = '☑',
  task_list_marker_unchecked = '☐',
}

local symbol_groups = {
  list_marker_minus = '@markup.list',
  list_marker_star = '@markup.list',
  task_list_marker_checked = 'LockstepOk',
  task_list_marker_unchecked = 'LockstepMuted',
}

local entities = {
  ['&#39;'] = "'",
  ['&amp;'] = '&',
  ['&apos;'] = "'",
  ['&copy;'] = '©',
  ['&gt;'] = '>',
  ['&hellip;'] = '…',
  ['&lt;'] = '<',
  ['&mdash;'] = '—',
  ['&nbsp;'] = ' ',
  ['&ndash;'] = '–',
  ['&quot;'] = '"',
  ['&rarr;'] = '→',
  ['&times;'] = '×',
}

--- Replaces punctuation with what it means, and colours the code that tree-sitter cannot.
---@param canvas lockstep.Canvas
---@param top integer
---@param node TSNode
---@param streaming? boolean
local function render(canvas, top, node, streaming)
  local kind, row, from, last, to = node:type(), node:range()
  local line = canvas.lines[top + row + 1] or ''
  local function conceal(first, after, symbol)
    -- With no group, a symbol would be as faint as `Conceal`.
    local group = symbol ~= '' and (symbol_groups[kind] or '@character.special') or nil
    canvas:mark(top + row, first, { end_col = after, conceal = symbol, hl_group = group })
  end
  if symbols[kind] then
    conceal(from, to, symbols[kind])
  elseif kind:find('_reference$') then
    conceal(from, to, entities[line:sub(from + 1, to)])
  elseif kind:find('^atx_h%d_marker') then
    conceal(from, math.min(to + 1, #line), '')
  elseif (kind == '[' or kind == ']') and assert(node:parent()):type() == 'inline_link' then
    conceal(from, to, kind == ']' and ' ' or '')
  elseif kind == 'backslash_escape' then
    conceal(from, from + 1, '')
  elseif kind == 'list_marker_minus' or kind == 'list_marker_star' then
    local at = line:find('[-*]', from + 1) or from + 1
    local is_task = line:find('^ %[[ xX]%] ', at + 1)
    conceal(at - 1, is_task and at + 1 or at, is_task and '' or '•')
  elseif kind == 'code_fence_content' and not streaming then
    local opening = canvas.lines[top + row] or ''
    local language = opening:match('^%s*[`~]+%s*([%w_+]+)')
    local parser = language and vim.treesitter.language.get_lang(language)
    if language and not (parser and vim.treesitter.language.add(parser)) then
      syntax.colour(canvas, top + row, top + last, language)
    end
  end
  for child in node:iter_children() do
    render(canvas, top, child, streaming)
  end
end

---@param canvas lockstep.Canvas
---@param top integer
---@param source string
---@param streaming? boolean
local function highlight(canvas, top, source, streaming)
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
      for row = first, math.min(last, #canvas.lines - top - 1) do
        local from = row == first and first_column or 0
        local to = row == last and last_column or #canvas.lines[top + row + 1]
        if name == 'markup.raw.block' and (row < last or to > 0) then
          canvas:mark(top + row, 0, { line_hl_group = 'LockstepCode' })
        elseif to > from and name ~= 'spell' and name ~= 'nospell' and not name:find('^_') then
          local group = name == 'label' and language == 'markdown' and 'LockstepMuted'
            or ('@%s.%s'):format(name, language)
          canvas:mark(top + row, from, { end_col = to, hl_group = group })
        end
      end
    end
    -- Markdown in a block of code is code, and is shown as it is.
    local is_prose = language == 'markdown_inline' and language_tree:parent() == parser
    if is_prose or language_tree == parser then
      render(canvas, top, tree:root(), streaming)
    end
  end)
end

---@param canvas lockstep.Canvas
---@param content string
---@param streaming? boolean
function M.add(canvas, content, streaming)
  local top, lines = #canvas.lines, text.lines(content)
  local rendered = #content <= (streaming and max_streaming_bytes or max_bytes)
  lines = rendered and tables.lay_out(lines, canvas.width - 1) or lines
  vim.list_extend(canvas.lines, lines)
  if rendered then
    -- Some builds of Neovim come without parsers.
    pcall(highlight, canvas, top, table.concat(lines, '\n') .. '\n', streaming)
  end
end

--- Yanks the block of code at the cursor, or else the last one before it, less its fence's indent.
function M.yank_code()
  local cursor, fence, code, indent = vim.fn.line('.'), nil, nil, 0
  for row, line in ipairs(vim.api.nvim_buf_get_lines(0, 0, -1, true)) do
    -- A block can open on the first line of a list item.
    local item = not fence and (line:match('^%s*[-*+] ') or line:match('^%s*%d+[.)] ')) or ''
    local at, marks, rest = line:match('^%s*()([`~][`~][`~]+)%s*(.*)', #item + 1)
    if fence and marks and rest == '' and vim.startswith(marks, fence) then
      fence = nil
    elseif fence and code then
      table.insert(code, line:sub(math.min(indent, #line:match('^%s*')) + 1))
    elseif row > cursor then
      break
    elseif marks then
      fence, code, indent = marks, {}, at - 1
    end
  end
  vim.fn.setreg(vim.v.register, code or task.fail('There is no block of code here.'), 'l')
  task.notify(('Yanked %s.'):format(text.count(#code, 'line')))
end

return M
