-- See ../lua/lockstep.lua, which puts the real plugin on 'runtimepath'.
require('lockstep')
vim.cmd.runtime('clients/neovim/plugin/lockstep.lua')
