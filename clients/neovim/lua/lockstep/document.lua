--- One file buffer, and what the servers have been told of it.
---
--- Neovim's own LSP sync is not used: it delays changes, and gives one version to different texts.
local text = require('lockstep.text')

local api = vim.api

local endings = { unix = '\n', dos = '\r\n', mac = '\r' }

--- Shared by all documents, so that no version is ever used twice.
local last_version = 0

local function next_version()
  last_version = last_version + 1
  return last_version
end

---@class lockstep.Document
---@field buffer integer
---@field path string
---@field uri string
---@field version integer
---@field lines string[] As last reported.
---@field ending string
---@field terminated boolean Whether the last line has an ending.
---@field dirty boolean
---@field disk string? The file's bytes when the buffer last read, wrote or matched them.
---@field private line_count integer The buffer's, going by its change events.
---@field private kept? {head: integer, tail: integer} Lines untouched since the last report.
local Document = {}
Document.__index = Document

---@param buffer integer
---@param first integer
---@param last integer
---@return string[]
local function read_lines(buffer, first, last)
  return vim.tbl_map(text.valid, api.nvim_buf_get_lines(buffer, first, last, true))
end

--- An empty file and a file of one empty line have the same lines.
---@param buffer integer
local function is_terminated(buffer)
  if api.nvim_buf_line_count(buffer) == 1 and read_lines(buffer, 0, 1)[1] == '' then
    if api.nvim_buf_call(buffer, vim.fn.wordcount).bytes == 0 then
      return false
    end
  end
  return vim.bo[buffer].endofline
end

---@param buffer integer
---@return lockstep.Document
function Document.new(buffer)
  local self = setmetatable({ buffer = buffer, path = api.nvim_buf_get_name(buffer) }, Document)
  self.uri = vim.uri_from_fname(self.path)
  self.dirty = vim.bo[buffer].modified
  self.disk = self:read_disk()
  self:take_all()
  return self
end

---@return string?
function Document:read_disk()
  local stat = vim.uv.fs_stat(self.path)
  local file = stat and stat.type == 'file' and io.open(self.path, 'rb')
  if not file then
    return nil
  end
  local bytes = file:read('*a')
  file:close()
  return bytes
end

--- Catches up with a save that raised no event, such as `:noautocmd write`.
function Document:notice_disk()
  local bytes = self:read_disk()
  local function body(content)
    return (content:gsub('^\239\187\191', ''):gsub(self.ending .. '$', ''))
  end
  if bytes and bytes ~= self.disk and body(bytes) == body(self:text()) then
    self.disk = bytes
  end
end

---@return string
function Document:text()
  return table.concat(self.lines, self.ending) .. (self.terminated and self.ending or '')
end

--- Notes that lines `first` to `old_last` became `first` to `new_last`. The buffer may be in the
--- middle of a change, so it is not read until `take_change`.
---@param first integer
---@param old_last integer
---@param new_last integer
function Document:note_lines(first, old_last, new_last)
  self.line_count = self.line_count + new_last - old_last
  local kept = self.kept or { head = first, tail = self.line_count }
  kept.head = math.min(kept.head, first)
  kept.tail = math.max(0, math.min(kept.tail, self.line_count - new_last))
  self.kept = kept
end

--- Has the next `take_change` compare every line.
function Document:note_everything()
  self.kept = { head = 0, tail = 0 }
end

---@private
function Document:take_all()
  self.lines = read_lines(self.buffer, 0, -1)
  self.ending = endings[vim.bo[self.buffer].fileformat]
  self.terminated = is_terminated(self.buffer)
  self.line_count, self.kept, self.version = #self.lines, nil, next_version()
end

--- The change that replaces all but `head` and `tail` lines with `added`.
---@private
---@param head integer
---@param tail integer
---@param added string[]
---@return lsp.TextDocumentContentChangeEvent
function Document:splice(head, tail, added)
  local old, ending = self.lines, self.ending
  local first, last = { line = head, character = 0 }, { line = #old - tail, character = 0 }
  local inserted = table.concat(added, ending) .. (#added > 0 and ending or '')
  if tail == 0 and not self.terminated then
    last = { line = #old - 1, character = #old[#old] }
    inserted = table.concat(added, ending)
    if head > 0 then
      first = { line = head - 1, character = #old[head] }
      inserted = (#added > 0 and ending or '') .. inserted
    end
  end
  if head + #added + tail ~= #old then
    self.lines = vim.list_slice(old, 1, head)
    vim.list_extend(self.lines, added)
    vim.list_extend(self.lines, old, #old - tail + 1)
  else
    for index, line in ipairs(added) do
      old[head + index] = line
    end
  end
  self.version = next_version()
  return { range = { start = first, ['end'] = last }, text = inserted }
end

--- What has changed since the last call, as one change at a new version.
---@return lsp.TextDocumentContentChangeEvent?
function Document:take_change()
  local buffer, old, kept = self.buffer, self.lines, self.kept
  local count = api.nvim_buf_line_count(buffer)
  if
    self.ending ~= endings[vim.bo[buffer].fileformat]
    or self.terminated ~= is_terminated(buffer)
  then
    self:take_all()
    return { text = self:text() }
  end
  if count ~= self.line_count then
    kept = { head = 0, tail = 0 }
  end
  self.line_count, self.kept = count, nil
  if not kept then
    return nil
  end
  local most = math.min(count, #old)
  local head = math.min(kept.head, most)
  local tail = math.min(kept.tail, most - head)
  local read, offset = read_lines(buffer, head, count - tail), head
  while head + tail < most and old[head + 1] == read[head + 1 - offset] do
    head = head + 1
  end
  while head + tail < most and old[#old - tail] == read[count - tail - offset] do
    tail = tail + 1
  end
  if count == #old and head + tail == count then
    return nil
  end
  local added = vim.list_slice(read, head + 1 - offset, count - tail - offset)
  local change = self:splice(head, tail, added)
  -- In this format a CR ends a line, which in any other file of Neovim's it does not.
  return self.ending == '\r' and { text = self:text() } or change
end

return Document
