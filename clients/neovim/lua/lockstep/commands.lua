--- `:Lockstep` and its completion.
local Chat = require('lockstep.ui.chat')
local Marks = require('lockstep.ui.marks')
local Project = require('lockstep.project')
local Prompt = require('lockstep.ui.prompt')
local approval = require('lockstep.ui.approval')
local login = require('lockstep.ui.login')
local pickers = require('lockstep.ui.pickers')
local question = require('lockstep.ui.question')
local report = require('lockstep.ui.report')
local review = require('lockstep.ui.review')
local task = require('lockstep.task')
local undo = require('lockstep.ui.undo')

local M = {}

---@alias lockstep.Invocation vim.api.keyset.create_user_command.command_args

--- Each runs as a task. `argument` is the rest of the command line, if there is any.
---@type table<string, fun(project: lockstep.Project, argument?: string, call: lockstep.Invocation)>
local subcommands = {}

---@param project lockstep.Project
---@param message? string
---@param attachment? lockstep.Attachment
local function prompt(project, message, attachment)
  local chat = Chat.of(project)
  chat.prompt:attach(attachment)
  if message then
    chat:show()
    chat.prompt:send(message)
  else
    chat:focus()
  end
end

function subcommands.ask(project, message, invocation)
  prompt(project, message, Prompt.attachment(invocation))
end

function subcommands.chat(project, message, invocation)
  prompt(project, message, invocation.range > 0 and Prompt.attachment(invocation) or nil)
end

function subcommands.add(project, _, invocation)
  local chat = Chat.of(project)
  chat.prompt:attach(Prompt.attachment(invocation) or task.fail('This buffer is not a file.'))
  chat:show()
end

function subcommands.toggle(project)
  Chat.of(project):toggle()
end

function subcommands.cancel(project)
  project:cancel()
end

function subcommands.approve(project)
  approval.open(project)
end

function subcommands.answer(project, answer)
  question.answer(project, nil, answer)
end

function subcommands.review(project)
  review.open(project)
end

---@param project lockstep.Project
local function require_session(project)
  if not project.session then
    task.fail('There is no session yet. Resume one with :Lockstep sessions.')
  end
end

function subcommands.undo(project, extent)
  require_session(project)
  if extent then
    Marks.of(project):undo(extent)
  else
    undo.undo(project, {})
  end
end

function subcommands.keep(project, extent)
  Marks.of(project):keep(extent or 'hunk')
end

function subcommands.next(project)
  Marks.of(project):jump(1)
end

function subcommands.previous(project)
  Marks.of(project):jump(-1)
end

function subcommands.redo(project)
  require_session(project)
  undo.redo(project)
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
  local id = pickers.session(project)
  if id then
    project:open_session(id)
    Chat.of(project):show()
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

---@param invocation lockstep.Invocation
function M.run(invocation)
  local name, rest = invocation.args:match('^%s*(%S*)%s*(.-)%s*$')
  task.run(function()
    local subcommand = subcommands[name == '' and 'chat' or name]
      or task.fail(('There is no "%s". Use one of: %s.'):format(name, table.concat(names, ', ')))
    local project = Project.current()
    Marks.of(project)
    subcommand(project, rest ~= '' and rest or nil, invocation)
  end)
end

---@return {word: string, menu?: string}[]
local function templates()
  local project = Project.find()
  return vim.tbl_map(function(template)
    return { word = '/' .. template.name, menu = template.description }
  end, project and project.prompts or {})
end

---@param lead string
---@param line string Up to the cursor.
---@return string[]
function M.complete(lead, line)
  local before = vim.split(line:sub(1, #line - #lead):match('L%a*%s+(.*)') or '', '%s+')
  local name, candidates = #before == 2 and before[1], {}
  if #before == 1 then
    candidates = names
  elseif name == 'mode' then
    candidates = pickers.modes
  elseif name == 'keep' or name == 'undo' then
    candidates = { 'hunk', 'file', 'all' }
  elseif name == 'model' then
    candidates = (Project.find() or {}).models or {}
  elseif name == 'ask' or name == 'chat' then
    candidates = vim.tbl_map(function(template)
      return template.word
    end, templates())
  end
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

--- The prompt's 'omnifunc'.
---@param find_start integer
---@param lead string
function M.complete_template(find_start, lead)
  if find_start == 1 then
    return 0
  end
  return vim.tbl_filter(function(template)
    return vim.startswith(template.word, lead)
  end, templates())
end

return M
