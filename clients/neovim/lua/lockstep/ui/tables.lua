--- Lays out Markdown tables for a narrow window: in columns if they fit, else a list for each row.
local M = {}

---@param line string
---@return string[]
local function cells_of(line)
  local inner = vim.trim(line):gsub('\\|', '\0'):gsub('^|', ''):gsub('|$', '')
  return vim.tbl_map(function(cell)
    return (vim.trim(cell):gsub('%z', '\\|'))
  end, vim.split(inner, '|', { plain = true }))
end

--- Without the punctuation that is concealed.
---@param cell string
local function shown_width(cell)
  local plain = cell:gsub('`(.-)`', '%1'):gsub('%*%*(.-)%*%*', '%1')
  plain = plain:gsub('%f[!%[]%[([^%]]*)%](%b())', '%1 %2')
  return vim.api.nvim_strwidth((plain:gsub('%z', '^@')))
end

---@param rows string[][] The first is the header.
---@return string[]
local function as_columns(rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for index, cell in ipairs(row) do
      widths[index] = math.max(widths[index] or 1, shown_width(cell))
    end
  end
  for _, row in ipairs(rows) do
    local padded = {}
    for index, width in ipairs(widths) do
      padded[index] = (row[index] or '') .. (' '):rep(width - shown_width(row[index] or ''))
    end
    table.insert(lines, '| ' .. table.concat(padded, ' | ') .. ' |')
  end
  local rules = vim.tbl_map(function(width)
    return ('-'):rep(width + 2)
  end, widths)
  table.insert(lines, 2, '|' .. table.concat(rules, '|') .. '|')
  return lines
end

---@param rows string[][]
---@return string[]
local function as_lists(rows)
  local lines = {}
  for number = 2, #rows do
    for index, cell in ipairs(rows[number]) do
      local header = rows[1][index] or ''
      local label = header ~= '' and ('**%s**: '):format((header:gsub('%*%*', ''))) or ''
      table.insert(lines, (index == 1 and '- ' or '  ') .. label .. cell)
    end
  end
  return lines
end

---@param lines string[]
---@param width integer
---@return string[]
function M.lay_out(lines, width)
  local result, index, fence = {}, 1, nil
  while lines[index] do
    local line, rule = lines[index], lines[index + 1] or ''
    local marks = line:match('^%s*([`~][`~][`~]+)')
    if marks and not fence then
      fence = marks
    elseif marks and fence and vim.startswith(marks, fence) then
      fence = nil
    end
    if not fence and line:find('^|') and rule:find('^|[ :|]*%-[ :|-]*$') then
      local rows = { cells_of(line) }
      index = index + 2
      while (lines[index] or ''):find('^|') do
        table.insert(rows, cells_of(lines[index]))
        index = index + 1
      end
      local columns = as_columns(rows)
      local fits = #rows == 1 or vim.iter(columns):all(function(row)
        return vim.str_utfindex(row, 'utf-32') < width and shown_width(row) < width
      end)
      vim.list_extend(result, fits and columns or as_lists(rows))
    else
      table.insert(result, line)
      index = index + 1
    end
  end
  return result
end

return M
