--- `:Lockstep` and its completion.
local Chat = require('lockstep.ui.chat')
local Marks = require('lockstep.ui.marks')
local Project = require('lockstep.project')
local approval = require('lockstep.ui.approval')
local completion = require('lockstep.ui.completion')
local context = require('lockstep.context')
local drafts = require('lockstep.ui.drafts')
local images = require('lockstep.images')
local login = require('lockstep.ui.login')
local pickers = require('lockstep.ui.pickers')
local question = require('lockstep.ui.question')
local report = require('lockstep.ui.report')
local review = require('lockstep.ui.review')
local rewrite = require('lockstep.ui.rewrite')
local task = require('lockstep.task')
local text = require('lockstep.text')
local undo = require('lockstep.ui.undo')

local M = {}

---@alias lockstep.Invocation vim.api.keyset.create_user_command.command_args

--- Each runs as a task. `argument` is the rest of the command line, if there is any.
---@type table<string, fun(project: lockstep.Project, argument?: string, call: lockstep.Invocation)>
local subcommands = {}

---@async
---@param project lockstep.Project
---@param message? string
---@param attachment? lockstep.Attachment
local function prompt(project, message, attachment)
  local chat = Chat.of(project)
  project:settled()
  if attachment then
    chat.prompt:attach(attachment)
  end
  if message then
    chat:show()
    chat.prompt:send(message)
  else
    chat:focus()
  end
end

function subcommands.ask(project, message, invocation)
  prompt(project, message, context.here(project.root, invocation))
end

function subcommands.chat(project, message, invocation)
  prompt(project, message, invocation.range > 0 and context.here(project.root, invocation) or nil)
end

local sources = { 'clipboard', 'loclist', 'quickfix', 'terminal' }

---@async
---@param project lockstep.Project
---@param source string One of `sources`, or a path.
---@return lockstep.Attachment
local function attachment_from(project, source)
  if source == 'clipboard' then
    return images.from_clipboard()
  elseif source == 'terminal' then
    return context.terminal()
  elseif source == 'quickfix' or source == 'loclist' then
    return context.list(project.root, source)
  end
  local path = (images.dropped(source) or {})[1] or vim.fs.abspath((source:gsub('\\(.)', '%1')))
  if not vim.uv.fs_stat(path) then
    local others = table.concat(sources, ', ')
    task.fail(('There is no "%s". Give a file, or one of: %s.'):format(source, others))
  end
  return images.mime_type(path) and images.from_file(path)
    or context.from_items({ { uri = vim.uri_from_fname(vim.fs.normalize(path)) } })[1]
end

function subcommands.add(project, source, invocation)
  local attachment = source and attachment_from(project, source)
    or context.here(project.root, invocation)
    or task.fail('This buffer is not a file, a terminal or a quickfix list.')
  project:settled()
  Chat.of(project).prompt:attach(attachment)
  Chat.of(project):show()
end

function subcommands.rewrite(project, instruction, invocation)
  rewrite.start(project, { first = invocation.line1 - 1, last = invocation.line2 - 1 }, instruction)
end

function subcommands.toggle(project)
  Chat.of(project):toggle()
end

function subcommands.cancel(project)
  if not rewrite.cancel(project, not project:busy()) then
    project:cancel()
  end
end

function subcommands.approve(project)
  approval.open(project)
end

function subcommands.answer(project, answer)
  question.answer(project, nil, answer)
end

function subcommands.draft(project, message, invocation)
  local attachment = invocation.range > 0 and context.here(project.root, invocation)
  message = message or task.await(function(done)
    vim.ui.input({ prompt = 'Draft: ' }, done)
  end)
  if message and message:find('%S') then
    local chat = Chat.of(project)
    project:settled()
    if attachment then
      chat.prompt:attach(attachment)
    end
    chat.prompt:send(message, true)
  end
end

---@async
---@param project lockstep.Project
---@param action async fun(project: lockstep.Project, draft: lockstep.Session)
---@param merged_too? boolean
local function with_draft(project, action, merged_too)
  local draft = drafts.choose(project, merged_too)
  if draft then
    action(project, draft)
  end
end

function subcommands.review(project, what)
  if what and what ~= 'draft' then
    task.fail(('There is no "%s" to review. Give nothing, or draft.'):format(what))
  elseif what or project.background:is_draft(project:settled()) then
    with_draft(project, review.open_draft)
  else
    review.open(project)
  end
end

function subcommands.merge(project, path)
  with_draft(project, function(_, draft)
    drafts.merge(project, draft, { path = path })
  end)
end

--- An id, as the command line takes, must not be passed over in favour of another draft.
---@param argument? string
local function refuse_argument(argument)
  if argument then
    task.fail('That command takes no argument. Choose a draft with :Lockstep drafts.')
  end
end

function subcommands.unmerge(project, argument)
  refuse_argument(argument)
  with_draft(project, drafts.unmerge, true)
end

function subcommands.catchup(project, argument)
  refuse_argument(argument)
  with_draft(project, drafts.catch_up)
end

function subcommands.discard(project, argument)
  refuse_argument(argument)
  with_draft(project, drafts.discard, true)
end

---@async
---@param project lockstep.Project
---@param session {id: string}
local function show_session(project, session)
  project:open_session(session.id)
  Chat.of(project):show()
end

local draft_actions = {
  { 'Review its changes', review.open_draft },
  { 'Show its chat', show_session },
  { 'Merge all', drafts.merge },
  { 'Undo its last merge', drafts.unmerge },
  { 'Catch up with the workspace', drafts.catch_up },
  { 'Discard it', drafts.discard },
}

function subcommands.drafts(project)
  local chosen = pickers.session(project, true)
  if chosen and chosen.draft then
    local action = task.select(draft_actions, text.one_line(chosen.title, 80), function(item)
      return item[1]
    end)
    if action then
      action[2](project, project:join(chosen.sessionId))
    end
  elseif chosen then
    show_session(project, { id = chosen.sessionId })
  end
end

---@async
---@param project lockstep.Project
---@return lockstep.Session
local function require_session(project)
  return project:settled()
    or task.fail('There is no session yet. Resume one with :Lockstep sessions.')
end

function subcommands.undo(project, extent, invocation)
  if extent then
    Marks.of(project):undo(extent, invocation.line1, invocation.line2)
  else
    undo.undo(project, { sessionId = require_session(project).id })
  end
end

function subcommands.keep(project, extent, invocation)
  Marks.of(project):keep(extent or 'hunk', invocation.line1, invocation.line2)
end

function subcommands.next(project)
  Marks.of(project):jump(1)
end

function subcommands.previous(project)
  Marks.of(project):jump(-1)
end

function subcommands.redo(project)
  project:settled()
  undo.redo(project)
end

function subcommands.rewind(project)
  Chat.of(project):rewind()
end

function subcommands.fork(project)
  local params = { sessionId = require_session(project).id }
  project:open_session(function()
    return project:request('session/fork', params).sessionId
  end)
  Chat.of(project):focus()
end

function subcommands.close(project)
  local session = require_session(project)
  if session:state() ~= 'idle' then
    local choices = { 'Keep it open', 'Close it' }
    local choice = task.select(choices, 'Closing this session may end its running turn.', tostring)
    if choice ~= choices[2] then
      return
    end
  end
  project:request('session/close', { sessionId = session.id })
  session.transcript:end_turn()
  project:forget(session)
end

function subcommands.compact(project)
  require_session(project)
  project:request('session/compact')
end

function subcommands.new(project)
  project:open_session()
  Chat.of(project):focus()
end

function subcommands.sessions(project)
  local chosen = pickers.session(project)
  if chosen then
    show_session(project, { id = chosen.sessionId })
  end
end

for _, option in ipairs({ 'mode', 'model' }) do
  subcommands[option] = function(project, argument)
    local value = argument or pickers[option](project)
    if value then
      project:request('session/configure', { [option] = value })
      task.notify(('The %s is now %s.'):format(option, value))
    end
  end
end

function subcommands.login(project)
  login.run(project)
end

function subcommands.status(project)
  report.open(project)
end

function subcommands.stop(project)
  project:stop()
end

function subcommands.restart(project)
  project:stop()
  project:connect()
end

local names = vim.fn.sort(vim.tbl_keys(subcommands))

---@return lockstep.Project
local function current_project()
  local project = Project.current()
  Marks.of(project)
  return project
end

--- Starts the server, so that the marks which the last Neovim left are shown again.
---@param buffer integer A file that has some.
function M.resume_marks(buffer)
  if vim.api.nvim_buf_is_loaded(buffer) then
    vim.api.nvim_buf_call(buffer, function()
      if not Project.find() then
        current_project():start()
      end
    end)
  end
end

--- The 'operatorfunc' of `<Plug>(lockstep-rewrite)`.
---@param kind 'char'|'line'|'block'
function M.rewrite_operator(kind)
  local first, last = vim.fn.getpos("'["), vim.fn.getpos("']")
  local region = { first = first[2] - 1, last = last[2] - 1 }
  if kind == 'char' then
    local line = vim.fn.getline(last[2])
    local character = vim.fn.matchstr(line, '.', last[3] - 1)
    region.first_column = math.min(first[3] - 1, #vim.fn.getline(first[2]))
    region.last_column = math.min(#line, last[3] - 1 + #character)
  end
  task.run(function()
    rewrite.start(current_project(), region)
  end)
end

---@param invocation lockstep.Invocation
function M.run(invocation)
  local name, rest = invocation.args:match('^%s*(%S*)%s*(.-)%s*$')
  task.run(function()
    local subcommand = subcommands[name == '' and 'chat' or name]
      or task.fail(('There is no "%s". Use one of: %s.'):format(name, table.concat(names, ', ')))
    subcommand(current_project(), rest ~= '' and rest or nil, invocation)
  end)
end

--- The command line's completion cannot be late, so this waits a moment for the server.
---@param query string
---@return string[]
local function mentions(query)
  local project, items = current_project(), nil
  task.run(function()
    items = completion.mentions(project, query)
  end)
  vim.wait(1000, function()
    return items ~= nil
  end, 5)
  return vim.tbl_map(function(item)
    return item.insertText
  end, items or {})
end

---@param lead string
---@param line string Up to the cursor.
---@return string[]
function M.complete(lead, line)
  local before = vim.split(line:sub(1, #line - #lead):match('L%a*%s+(.*)') or '', '%s+')
  local name, candidates = #before == 2 and before[1], {}
  local takes_prompt = vim.list_contains({ 'ask', 'chat', 'draft' }, before[1])
  if takes_prompt and vim.startswith(lead, '@') then
    return mentions(lead:sub(2))
  elseif #before == 1 then
    candidates = names
  elseif name == 'add' then
    candidates = vim.list_extend(vim.list_slice(sources), vim.fn.getcompletion(lead, 'file'))
  elseif name == 'mode' then
    candidates = pickers.modes
  elseif name == 'keep' or name == 'undo' then
    candidates = { 'hunk', 'file', 'all' }
  elseif name == 'model' then
    candidates = (Project.find() or {}).models or {}
  elseif name == 'review' then
    candidates = { 'draft' }
  elseif name and takes_prompt then
    candidates = vim.tbl_map(function(template)
      return template.word
    end, completion.templates(lead))
  end
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

return M
