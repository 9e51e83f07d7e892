std = 'luajit'
globals = { 'vim' }
max_line_length = 100
include_files = { 'clients/neovim/**/*.lua', 'lua/*.lua', 'plugin/*.lua', 'tests/**/*.lua' }
