-- Lets a test run Lua in this Neovim: a line of JSON in, a line of JSON out, on the test's socket.
-- Neovim's own main loop stays in charge, so typed keys behave as a user's do.

local notifications = {}
vim.notify = function(message, level)
  table.insert(notifications, { message = message, error = level == vim.log.levels.ERROR })
end

--- What a test's code sees, beside the globals.
local scope = setmetatable({ notifications = notifications }, { __index = _G })

--- The text of the first buffer whose name ends like this.
function scope.text_of(ending)
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.endswith(vim.api.nvim_buf_get_name(buffer), ending) then
      return table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), '\n')
    end
  end
  return ''
end

local pipe = assert(vim.uv.new_pipe())

local function reply(ok, value)
  pipe:write(vim.json.encode({ ok = ok, value = value }) .. '\n')
end

local function run(line)
  local request = vim.json.decode(line)
  local body = setfenv(assert(loadstring(request.code)), scope)
  if request.task then
    require('lockstep.task').run(function()
      reply(true, body(unpack(request.arguments)))
    end, function(message)
      reply(false, message)
    end)
  else
    reply(pcall(body, unpack(request.arguments)))
  end
end

local function listen()
  local received = ''
  pipe:read_start(vim.schedule_wrap(function(_, chunk)
    if not chunk then
      return vim.cmd('qall!')
    end
    received = received .. chunk
    if vim.endswith(received, '\n') then
      local line = received
      received = ''
      run(line)
    end
  end))
end

vim.api.nvim_create_autocmd('VimEnter', {
  callback = function()
    pipe:connect(vim.env.TEST_SOCKET, listen)
  end,
})
