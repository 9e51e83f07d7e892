--- Finds the agent's hunks in a buffer that the user may have changed since.
local text = require('lockstep.text')

local M = {}

--- Neighbouring changed lines, from row `first` up to `last`. A hunk has one run or more.
---@class lockstep.Run
---@field hunk_id string
---@field first integer
---@field last integer
---@field removed string[]

--- In the text that the agent left.
---@param hunks {id: string, diff: string}[]
---@return lockstep.Run[]
local function runs_of(hunks)
  local runs = {}
  for _, hunk in ipairs(hunks) do
    local row, run = math.max(0, tonumber(hunk.diff:match('^@@ %S+ %+(%d+)')) - 1), nil
    for _, line in ipairs(text.lines(hunk.diff)) do
      local sign = line:sub(1, 1)
      if not run and (sign == '+' or sign == '-') then
        run = { hunk_id = hunk.id, first = row, last = row, removed = {} }
        table.insert(runs, run)
      end
      if sign == ' ' then
        row, run = row + 1, nil
      elseif sign == '+' then
        row, run.last = row + 1, row + 1
      elseif run and sign == '-' then
        table.insert(run.removed, line:sub(2))
      end
    end
  end
  return runs
end

--- For each row of `before`, where it is in `now`, if it is still there.
---@param before string[]
---@param now string[]
---@return table<integer, integer>
local function follow_rows(before, now)
  ---@diagnostic disable-next-line: deprecated
  local diff = vim.text.diff or vim.diff
  local old, new = table.concat(before, '\n') .. '\n', table.concat(now, '\n') .. '\n'
  local changes = diff(old, new, { result_type = 'indices' }) --[[@as integer[][] ]]
  local places, row, shift = {}, 0, 0
  for _, change in ipairs(vim.list_extend(changes, { { #before, 0, 0, 0 } })) do
    local start = change[2] == 0 and change[1] or change[1] - 1
    for same = row, start - 1 do
      places[same] = same + shift
    end
    row, shift = start + change[2], shift + change[4] - change[2]
  end
  return places
end

--- Leaves out the runs that the user has deleted or put back as they were.
---@param hunks {id: string, diff: string}[]
---@param left string[] The lines as the agent left them.
---@param now string[]
---@return lockstep.Run[]
function M.locate(hunks, left, now)
  local places = follow_rows(left, now)
  return vim.tbl_filter(function(run)
    local above, below = run.first - 1, run.last
    while above >= 0 and not places[above] do
      above = above - 1
    end
    while below < #left and not places[below] do
      below = below + 1
    end
    local top, bottom = (places[above] or -1) + 1, places[below] or #now
    if vim.deep_equal(vim.list_slice(now, top + 1, bottom), run.removed) then
      return false
    elseif run.first == run.last then
      run.first, run.last = bottom, bottom
      return true
    end
    run.first, run.last = places[run.first] or top, (places[run.last - 1] or bottom - 1) + 1
    return run.first < run.last
  end, runs_of(hunks))
end

return M
