--- Pure functions on strings.
local M = {}

local replacement = '\239\191\189'

local sequences = {
  '^[\194-\223][\128-\191]',
  '^\224[\160-\191][\128-\191]',
  '^[\225-\236\238\239][\128-\191][\128-\191]',
  '^\237[\128-\159][\128-\191]',
  '^\240[\144-\191][\128-\191][\128-\191]',
  '^[\241-\243][\128-\191][\128-\191][\128-\191]',
  '^\244[\128-\143][\128-\191][\128-\191]',
}

--- The index of the first byte from `index` on that is not part of valid UTF-8.
---@param text string
---@param index integer
---@return integer?
local function next_stray(text, index)
  local at = text:find('[\128-\255]', index)
  while at do
    local last
    for _, sequence in ipairs(sequences) do
      last = last or select(2, text:find(sequence, at))
    end
    if not last then
      return at
    end
    at = text:find('[\128-\255]', last + 1)
  end
end

--- JSON can carry only UTF-8, so each stray byte becomes U+FFFD.
---@param text string
---@return string
function M.valid(text)
  local stray = next_stray(text, 1)
  if not stray then
    return text
  end
  local pieces, index = {}, 1
  while stray do
    pieces[#pieces + 1] = text:sub(index, stray - 1) .. replacement
    index = stray + 1
    stray = next_stray(text, index)
  end
  return table.concat(pieces) .. text:sub(index)
end

--- The byte column in `raw` that matches `column` in `valid(raw)`.
---@param raw string
---@param column integer
---@return integer
function M.raw_column(raw, column)
  local stray = next_stray(raw, 1)
  while stray and stray <= column do
    column = column - (#replacement - 1)
    stray = next_stray(raw, stray + 1)
  end
  return column
end

---@param byte integer?
local function continues_character(byte)
  return byte ~= nil and byte >= 0x80 and byte < 0xC0
end

--- How many bytes two texts share at their start and at their end, in whole characters.
---@param old string
---@param new string
---@return integer head
---@return integer tail
function M.shared_ends(old, new)
  local most, head, tail = math.min(#old, #new), 0, 0
  while head < most and old:byte(head + 1) == new:byte(head + 1) do
    head = head + 1
  end
  while head > 0 and continues_character(old:byte(head + 1)) do
    head = head - 1
  end
  while tail < most - head and old:byte(#old - tail) == new:byte(#new - tail) do
    tail = tail + 1
  end
  while tail > 0 and continues_character(old:byte(#old - tail + 1)) do
    tail = tail - 1
  end
  return head, tail
end

--- Splits text for display. The last line's ending starts no further line.
---@param text string
---@return string[]
function M.lines(text)
  return vim.split((text:gsub('\r\n', '\n'):gsub('\n$', '')), '\n', { plain = true })
end

--- Shortens text to about `bytes`, between two characters.
---@param text string
---@param bytes integer
---@return string
function M.cut(text, bytes)
  if #text <= bytes then
    return text
  end
  while bytes > 0 and continues_character(text:byte(bytes + 1)) do
    bytes = bytes - 1
  end
  return text:sub(1, bytes) .. '…'
end

--- Text for a title, a picker or the status line.
---@param text string
---@param bytes? integer
---@return string
function M.one_line(text, bytes)
  return (M.cut(vim.trim(text), bytes or 120):gsub('[ \t\r\n]+', ' '):gsub('[%z\1-\31\127]', '?'))
end

--- A string of an event, which stands as a reference while a large one is being fetched.
---@param value string|{size: integer}|nil
---@return string
function M.of(value)
  if type(value) == 'table' then
    return ('[%d KiB of text, not loaded]'):format(math.ceil((value.size or 0) / 1024))
  end
  return value == nil and '' or tostring(value)
end

---@param count integer
---@param noun string
---@param plural? string
---@return string
function M.count(count, noun, plural)
  return ('%d %s'):format(count, count == 1 and noun or plural or noun .. 's')
end

--- Such as `  mode 644 → 755`, to follow a file's name, or nothing if its mode is as it was.
---@param file lockstep.ChangedFile
---@return string
function M.mode_change(file)
  local before, after = file.beforeMode, file.afterMode
  if not (before and after) then
    return ''
  end
  return ('  mode %s → %s'):format(before:gsub('^100', ''), (after:gsub('^100', '')))
end

return M
