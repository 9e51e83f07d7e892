if vim.g.loaded_lockstep then
  return
end
vim.g.loaded_lockstep = true

if vim.fn.has('nvim-0.11') == 0 then
  vim.notify('Lockstep needs Neovim 0.11 or later.', vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command('Lockstep', function(invocation)
  require('lockstep.commands').run(invocation)
end, {
  desc = 'Work with the Lockstep coding agent',
  nargs = '*',
  range = true,
  complete = function(lead, line, column)
    return require('lockstep.commands').complete(lead, line:sub(1, column))
  end,
})

for name, description in pairs({
  add = 'attach this file or selection to the next prompt',
  answer = "answer the agent's question",
  approve = 'answer the waiting approval',
  ask = 'write a prompt about this file or selection',
  cancel = 'cancel the turn',
  draft = 'start a draft',
  drafts = 'choose a draft or a sub-agent',
  fork = 'go on in a copy of this session',
  keep = 'keep the marked change under the cursor',
  merge = 'merge a draft',
  mode = 'choose the mode',
  model = 'choose the model',
  new = 'start a new session',
  next = 'go to the next marked change',
  previous = 'go to the previous marked change',
  redo = 'redo what was undone',
  review = "review the last turn's changes",
  rewind = 'go back to before an earlier prompt',
  sessions = 'choose a session',
  toggle = 'show or hide the chat',
  undo = "undo the last turn's changes",
  ['undo hunk'] = 'undo the marked change under the cursor',
}) do
  local plug = ('<Plug>(lockstep-%s)'):format((name:gsub(' ', '-')))
  local options = { desc = 'Lockstep: ' .. description }
  vim.keymap.set('n', plug, ('<Cmd>Lockstep %s<CR>'):format(name), options)
  if vim.list_contains({ 'add', 'ask', 'draft', 'keep', 'undo hunk' }, name) then
    options.silent = true
    vim.keymap.set('x', plug, (':Lockstep %s<CR>'):format(name), options)
  end
end

vim.keymap.set({ 'n', 'x' }, '<Plug>(lockstep-rewrite)', function()
  vim.o.operatorfunc = "v:lua.require'lockstep.commands'.rewrite_operator"
  return 'g@'
end, { expr = true, desc = 'Lockstep: rewrite a selection, or the text of a motion, in place' })

-- A file that was left with marks shows them again with no command given.
vim.api.nvim_create_autocmd('BufWinEnter', {
  group = vim.api.nvim_create_augroup('lockstep.resume', {}),
  callback = function(event)
    local options, name = require('lockstep.config').values, vim.api.nvim_buf_get_name(event.buf)
    if options.marks and vim.bo[event.buf].buftype == '' and vim.startswith(name, '/') then
      local root = vim.fs.root(name, options.root_markers) or vim.fn.getcwd()
      if require('lockstep.store').read(root, 'marked.json')[name] then
        vim.schedule(function()
          require('lockstep.commands').resume_marks(event.buf)
        end)
      end
    end
  end,
})
