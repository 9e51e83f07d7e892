-- Neovim's plugin managers put a repository's root on 'runtimepath'; the plugin is further down.
local repository = vim.fn.fnamemodify(debug.getinfo(1, 'S').source:sub(2), ':p:h:h')
local plugin = repository .. '/clients/neovim'
vim.opt.runtimepath:append(plugin)
return dofile(plugin .. '/lua/lockstep/init.lua')
