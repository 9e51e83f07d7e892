--- Completes `@` mentions and `/` templates in a prompt.
local Project = require('lockstep.project')
local task = require('lockstep.task')
local text = require('lockstep.text')

local api = vim.api

local max_items, ask_again_ms = 50, 500

local M = {}

--- The mention that ends at the cursor.
---@return integer? column Of its `@`, from 1.
---@return string query
local function mention()
  local before = ' ' .. api.nvim_get_current_line():sub(1, vim.fn.col('.') - 1)
  local at, query = before:match('[%s(]()@"([^"]*)$')
  if not at then
    at, query = before:match('.*[%s(]()@(%S*)$')
  end
  return at and at - 1, query
end

---@async
---@param project lockstep.Project
---@param query string
---@return {label: string, kind: string, insertText: string, detail?: string}[]
---@return boolean? incomplete Whether a slow language server may have more to add.
function M.mentions(project, query)
  local params = { query = text.valid(query), limit = max_items }
  local result = project:connect():try('context/complete', params) or { items = {} }
  return result.items, result.incomplete
end

--- Where the cursor is and what precedes it, to tell whether an answer still fits.
local function place()
  local line = api.nvim_get_current_line():sub(1, vim.fn.col('.') - 1)
  return ('%d %d %s'):format(api.nvim_get_current_buf(), vim.fn.line('.'), line)
end

local function has_chosen()
  return vim.fn.complete_info({ 'selected' }).selected >= 0
end

--- Opens the menu once the server has answered, unless the user has typed on.
---@param project lockstep.Project
---@param again? boolean
local function offer(project, again)
  local asked, column, query = place(), mention()
  if not column then
    return
  end
  task.run(function()
    local items, incomplete = M.mentions(project, query)
    if vim.fn.mode() ~= 'i' or place() ~= asked or has_chosen() then
      return
    end
    local entries = vim.tbl_map(function(item)
      local label, detail = text.one_line(item.label), text.one_line(item.detail or '', 40)
      -- With `equal`, Neovim keeps the server's fuzzy matches.
      return { word = item.insertText, abbr = label, kind = item.kind, menu = detail, equal = 1 }
    end, items)
    if #entries > 0 or vim.fn.pumvisible() == 1 then
      vim.fn.complete(column, entries)
    end
    if incomplete and not again then
      local menu = vim.fn.pumvisible()
      vim.defer_fn(function()
        if place() == asked and vim.fn.pumvisible() == menu then
          offer(project, true)
        end
      end, ask_again_ms)
    end
  end, function() end) -- The chat says why there is no server.
end

---@param project lockstep.Project
---@param buffer integer
function M.attach(project, buffer)
  vim.bo[buffer].omnifunc = "v:lua.require'lockstep.ui.completion'.omnifunc"
  vim.bo[buffer].completeopt = 'menuone,noselect'
  local seen
  api.nvim_create_autocmd({ 'TextChangedI', 'TextChangedP' }, {
    buffer = buffer,
    callback = function()
      local now = place()
      if now ~= seen and not has_chosen() then
        offer(project)
      end
      seen = now
    end,
  })
  api.nvim_create_autocmd('InsertLeave', {
    buffer = buffer,
    callback = function()
      seen = nil
    end,
  })
end

--- An open menu would put its own text back into a buffer that is rewritten.
---@param buffer integer
function M.close(buffer)
  if api.nvim_get_current_buf() == buffer and vim.fn.mode(1) == 'ic' then
    vim.fn.complete(vim.fn.col('.'), {})
  end
end

---@param lead string
---@return {word: string, menu?: string}[]
function M.templates(lead)
  local found = {}
  for _, template in ipairs((Project.find() or {}).prompts or {}) do
    if vim.startswith('/' .. template.name, lead) then
      table.insert(found, { word = '/' .. template.name, menu = template.description })
    end
  end
  return found
end

---@param find_start integer
---@param lead string
function M.omnifunc(find_start, lead)
  if find_start == 0 then
    return M.templates(lead)
  elseif not mention() then
    return 0
  end
  offer(Project.current())
  return -3
end

return M
