--- Rewrites a range in place, with no chat, and shows the new text beneath it as it streams.
local sync = require('lockstep.sync')
local task = require('lockstep.task')
local text = require('lockstep.text')
require('lockstep.ui.tints')

local api = vim.api

local namespace = api.nvim_create_namespace('lockstep.rewrite')
local preview_lines = 8

local M = {}

--- Rows and byte columns from 0, without the end. With no columns, rows `first` to `last` whole.
---@class lockstep.Region
---@field first integer
---@field last integer
---@field first_column? integer
---@field last_column? integer

---@class lockstep.Rewrite
---@field project lockstep.Project
---@field buffer integer
---@field mark integer An extmark, so that the range follows the user's typing.
---@field instruction? string
---@field session? lockstep.Session

---@type table<lockstep.Rewrite, true>
local running = {}

---@param rewrite lockstep.Rewrite
---@return lockstep.Region?
local function region_of(rewrite)
  local mark = api.nvim_buf_is_loaded(rewrite.buffer)
    and api.nvim_buf_get_extmark_by_id(rewrite.buffer, namespace, rewrite.mark, { details = true })
  local details = mark and mark[3]
  if not (mark and details) then
    return nil
  end
  local region = { first = mark[1], first_column = mark[2] }
  region.last, region.last_column = details.end_row, details.end_col
  return region
end

---@param document lockstep.Document
---@param region lockstep.Region
---@param whole_lines boolean
---@return lsp.Range
local function range_of(document, region, whole_lines)
  local function position(row, column)
    local line = api.nvim_buf_get_lines(document.buffer, row, row + 1, false)[1] or ''
    return { line = row, character = #text.valid(line:sub(1, column)) }
  end
  local start = position(region.first, whole_lines and 0 or region.first_column)
  if whole_lines and (document.terminated or region.last + 1 < #document.lines) then
    return { start = start, ['end'] = { line = region.last + 1, character = 0 } }
  end
  local last_column = whole_lines and -1 or region.last_column
  return { start = start, ['end'] = position(region.last, last_column) }
end

--- The lines beneath the range: what is going on, and the end of the text so far.
---@param rewrite lockstep.Rewrite
---@return lockstep.Chunk[][]
local function progress(rewrite)
  local session = assert(rewrite.session)
  local waits = session:state() == 'waiting'
  local lines = { {
    { waits and '? Rewrite: ' or '• Rewriting: ', waits and 'LockstepWarning' or 'LockstepInfo' },
    { text.one_line(rewrite.instruction or '', 60), 'LockstepMuted' },
    { waits and '  :Lockstep approve' or '  :Lockstep cancel', 'LockstepKey' },
  } }
  local answer = vim.iter(session.transcript.blocks):rfind(function(block)
    return block.kind == 'answer'
  end)
  local written = answer and text.lines(text.of(answer.data.text)) or {}
  for index = math.max(1, #written - preview_lines + 1), #written do
    if not written[index]:find('^```') then
      table.insert(lines, { { written[index], 'LockstepMuted' } })
    end
  end
  return lines
end

--- Shows the progress until the rewrite's turn is over.
---@async
---@param rewrite lockstep.Rewrite
local function follow(rewrite)
  local buffer, session, preview = rewrite.buffer, assert(rewrite.session), nil
  task.await(function(done)
    local function redraw()
      local region, over = region_of(rewrite), session.transcript.turns_ended > 0
      if region and not over then
        local options = { id = preview, virt_lines = progress(rewrite) }
        preview = api.nvim_buf_set_extmark(buffer, namespace, region.last, 0, options)
      elseif preview and api.nvim_buf_is_valid(buffer) then
        api.nvim_buf_del_extmark(buffer, namespace, preview)
      end
      if over then
        done()
      end
      return over
    end
    api.nvim_create_autocmd('User', { pattern = 'LockstepChanged', callback = redraw })
    redraw()
  end)
end

--- `-- INSERT --` covers a message, so until that mode ends it is also shown beneath the range.
---@param rewrite lockstep.Rewrite
---@param message string
local function warn(rewrite, message)
  task.notify(message, vim.log.levels.WARN)
  local buffer, region = rewrite.buffer, region_of(rewrite)
  if not (region and api.nvim_get_mode().mode:find('^[iR]')) then
    return
  end
  -- Virtual lines do not wrap, so each sentence has its own.
  local lines = vim.tbl_map(function(line)
    return { { line, 'LockstepWarning' } }
  end, text.lines((message:gsub('%. ', '.\n'))))
  local mark = api.nvim_buf_set_extmark(buffer, namespace, region.last, 0, { virt_lines = lines })
  api.nvim_create_autocmd('ModeChanged', {
    pattern = '*:n',
    once = true,
    callback = function()
      if api.nvim_buf_is_valid(buffer) then
        api.nvim_buf_del_extmark(buffer, namespace, mark)
      end
    end,
  })
end

---@param rewrite lockstep.Rewrite
local function report(rewrite)
  local transcript = assert(rewrite.session).transcript
  if transcript.completed then
    local done = 'Rewritten. :Lockstep keep or :Lockstep undo hunk'
    return task.notify(transcript.changed_turn_id and done or 'The rewrite changed nothing.')
  end
  local notice = vim.iter(transcript.blocks):rfind(function(block)
    return block.kind == 'notice'
  end)
  local reason = notice and text.of(notice.data.message) or 'The server stopped.'
  warn(rewrite, 'Not rewritten. ' .. reason)
end

---@async
---@param rewrite lockstep.Rewrite
---@param whole_lines boolean
local function run(rewrite, whole_lines)
  local project = rewrite.project
  project:start()
  rewrite.instruction = rewrite.instruction
    or task.await(function(done)
      vim.ui.input({ prompt = 'Rewrite: ' }, done)
    end)
  if not (rewrite.instruction or ''):find('%S') then
    return
  end
  local server = project:connect()
  sync.flush()
  local document, region = sync.of_buffer(rewrite.buffer), region_of(rewrite)
  if not (document and region) then
    return task.fail('The text to rewrite is no longer there.')
  end
  local started = server:request('session/rewrite', {
    uri = document.uri,
    version = document.version,
    range = range_of(document, region, whole_lines),
    instruction = text.valid(rewrite.instruction),
    model = project.session and project.session.transcript.model,
  })
  rewrite.session = project:follow_rewrite(started.sessionId)
  follow(rewrite)
  report(rewrite)
  project:forget(rewrite.session)
end

--- Starts a rewrite in the current buffer. With no instruction, it asks for one.
---@param project lockstep.Project
---@param region lockstep.Region
---@param instruction? string
function M.start(project, region, instruction)
  local buffer = api.nvim_get_current_buf()
  if vim.bo.buftype ~= '' or not vim.startswith(api.nvim_buf_get_name(0), '/') then
    task.fail('This buffer is not a file.')
  end
  local mark = api.nvim_buf_set_extmark(buffer, namespace, region.first, region.first_column or 0, {
    end_row = region.last,
    end_col = region.last_column or #vim.fn.getline(region.last + 1),
    [region.first_column and 'hl_group' or 'line_hl_group'] = 'LockstepRewriting',
  })
  local rewrite = { project = project, buffer = buffer, mark = mark, instruction = instruction }
  running[rewrite] = true
  local function finish(problem)
    running[rewrite] = nil
    if api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_del_extmark(buffer, namespace, mark)
    end
    if problem then
      task.notify(problem, vim.log.levels.ERROR)
    end
  end
  task.run(function()
    run(rewrite, not region.first_column)
    finish()
  end, finish)
end

--- Cancels the rewrite under the cursor, or with `anywhere`, all of the project's.
---@async
---@param project lockstep.Project
---@param anywhere? boolean
---@return boolean found
function M.cancel(project, anywhere)
  local buffer, row = api.nvim_get_current_buf(), vim.fn.line('.') - 1
  local chosen = vim.tbl_filter(function(rewrite)
    local region = rewrite.buffer == buffer and region_of(rewrite)
    local here = region and region.first <= row and row <= region.last
    return rewrite.project == project and rewrite.session ~= nil and (anywhere or here or false)
  end, vim.tbl_keys(running))
  for _, rewrite in ipairs(chosen) do
    project:request('session/cancel', { sessionId = rewrite.session.id })
  end
  return #chosen > 0
end

return M
