--- The agent's questions. One waits in the chat, and takes the keyboard only when asked to.
local task = require('lockstep.task')
local text = require('lockstep.text')

local M = {}

---@param data table That of `question.asked`.
---@return string
function M.text(data)
  return (data.source and data.source .. ' asks: ' or '') .. text.of(data.question)
end

local outcomes = { skipped = 'skipped', prompted = 'answered by prompt', cancelled = 'withdrawn' }

---@param canvas lockstep.Canvas
---@param block lockstep.Block
function M.paint(canvas, block)
  local resolved = block.finished
  canvas:paragraph(M.text(block.data), not resolved and 'LockstepWarning' or nil, { '? ' })
  if resolved then
    local answer = resolved.answer or outcomes[resolved.outcome] or 'answered'
    return canvas:paragraph(text.of(answer), 'LockstepMuted', { '  ↳ ', 'LockstepMuted' })
  end
  for _, option in ipairs(block.data.options or {}) do
    canvas:line({ '  • ' .. option })
  end
  canvas:line({ '  a', 'LockstepKey' }, { ' or :Lockstep answer to answer', 'LockstepMuted' })
end

---@async
---@param data table
---@return {answer?: string}? choice Nothing if the user backed out.
local function choose(data)
  local title = text.one_line(M.text(data), math.max(20, vim.o.columns - 10))
  local own = { label = 'Write an answer…' }
  local items = vim.tbl_map(function(option)
    return { label = text.one_line(option, 200), answer = option }
  end, data.options or {})
  vim.list_extend(items, { own, { label = 'Skip the question' } })
  local choice = task.select(items, title, function(item)
    return item.label
  end)
  if choice ~= own then
    return choice
  end
  local written = task.await(function(done)
    vim.ui.input({ prompt = 'Answer: ' }, done)
  end)
  return written and written:find('%S') and { answer = written } or nil
end

---@async
---@param offer lockstep.Offer
---@param answer? string The title of one of its actions.
local function answer_offer(offer, answer)
  local actions = offer.actions or {}
  local action = vim.iter(actions):find(function(candidate)
    return candidate.title:lower() == (answer or ''):lower()
  end) or #actions > 0 and task.select(actions, text.one_line(offer.message, 400), function(item)
    return text.one_line(item.title)
  end)
  offer.answer(action or nil)
end

--- Answers the question in `block`, or else the server's own, or else the oldest.
---@async
---@param project lockstep.Project
---@param block? lockstep.Block
---@param answer? string Without it, the user is offered the options.
function M.answer(project, block, answer)
  if project.remote.offer and not block then
    return answer_offer(project.remote.offer, answer)
  end
  block = block or project:pending('questions')
  if not block or block.finished then
    return task.fail('No question is waiting.')
  end
  local choice = answer and { answer = answer } or choose(block.data)
  if choice then
    project:respond(block, { questionId = block.data.questionId, answer = choice.answer })
  end
end

return M
