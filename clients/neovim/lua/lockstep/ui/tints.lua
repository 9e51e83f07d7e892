--- The backgrounds of marked lines. A colour scheme's diff groups often have none for removed
--- lines, or hide the code's own colours, so these are mixed from its colours instead.
local api = vim.api

local share = 0.16

---@param name string
local function group(name)
  return api.nvim_get_hl(0, { name = name, link = false })
end

---@param colour integer
---@param background integer
---@return integer
local function mix(colour, background)
  local mixed = 0
  for _, unit in ipairs({ 0x10000, 0x100, 1 }) do
    local from, to = math.floor(background / unit) % 256, math.floor(colour / unit) % 256
    mixed = mixed + math.floor(from + (to - from) * share) * unit
  end
  return mixed
end

local function define()
  local background = group('Normal').bg or vim.o.background == 'dark' and 0x14161b or 0xffffff
  for name, tint in pairs({
    AddedLine = { colour = 0x2ecc60, plain = 'DiffAdd' },
    RemovedLine = { colour = 0xff4d4d, plain = 'DiffDelete', text = group('Removed').fg },
    Rewriting = { colour = 0x4d9fff, plain = 'DiffChange' },
  }) do
    local plain = group(tint.plain) -- For a terminal without 24-bit colour.
    api.nvim_set_hl(0, ('Lockstep%sDefault'):format(name), {
      fg = tint.text,
      bg = mix(tint.colour, background),
      ctermfg = plain.ctermfg,
      ctermbg = plain.ctermbg,
    })
    local link = { link = ('Lockstep%sDefault'):format(name), default = true }
    api.nvim_set_hl(0, 'Lockstep' .. name, link)
  end
end

local events = api.nvim_create_augroup('lockstep.tints', {})
api.nvim_create_autocmd('ColorScheme', { group = events, callback = define })
api.nvim_create_autocmd('OptionSet', { group = events, pattern = 'background', callback = define })
define()
