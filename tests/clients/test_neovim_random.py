"""Random editing commands give the same result with an agent's edit in their midst as without."""

import itertools
import os
import random

from neovim_plugin import start_fixture  # noqa: F401

CASES = int(os.environ.get("LOCKSTEP_TEST_CASES", 40))
SEED = int(os.environ.get("LOCKSTEP_TEST_SEED", 0))

# The user's commands stay among the lower-case lines, and the agent's edits outside them.
BODY = "".join(f"  alpha{n} alpine (beta é{n}) gamma\n" + "\n" * (n % 7 == 0) for n in range(70))
TEXT = f"TOP 1\nTOP 2\nTOP 3\nTOP 4\n\n{BODY}\nEND 1\nEND 2\n"
EDITS = [("TOP 2\n", "TOP 2\nNEW 1\nNEW 2\n"), ("TOP 1\n", "NEW 0\nTOP 1\n"),
         ("TOP 2\nTOP 3\n", ""), ("TOP 3\n", "NEW 3\nNEW 4\nNEW 5\n"), ("TOP 4\n", "NEW 4\n"),
         ("END 1\n", "END 1\nNEW 9\n")]

# Spaces separate the points at which the edit may arrive. Neovim handles no event after a count
# or a key such as `f`, so an edit that arrives there is seen at the next of these points.
COMMANDS = {
    "normal": ["j", "2k", "w", "$", "fb", "x", "J", "~", "yy p", "ma j d 'a"],
    "operator": ["d j", "d k", "2d d", '"a y j "a p', '"a 2d w', "> j", "gU iw", "d V j",
                 "d <C-v> j", "d /gam <CR>", "c iw new <Esc> j .", "c j one <CR> two <Esc>",
                 "y 2j P"],
    "visual": ["V j d", "v j o k y P", "V k > gv d", "<C-v> j l d", "v e c new <Esc>", "V j J",
               "v iw <Esc> j gv U", "V j : s/a/o/e <CR>"],
    "select": ["gh <Right> <Right> new <Esc>", "gH <Down> new <Esc>"],
    "block": ["<C-v> 2j I a b <Esc>", "<C-v> j $ A a b <Esc>", "<C-v> j l c a b <Esc>",
              "c <C-v> j a b <Esc>", "<C-v> j I a <Esc> j ."],
    "insert": ["A a b <Esc> j .", "i a <CR> b <BS> <BS> <BS> <BS> c <Esc>", "3i a b <Esc>",
               "I <BS> <BS> <BS> a <Esc>", "A a b <C-u> c <Esc>", "A a b <C-w> c <C-w> <Esc>",
               "A <Space> t e h <Space> <Esc>", "o <Esc>", "o <CR> a <Esc>", "2o a <Esc>",
               "A a <C-o> 0 b <Esc>", "A a <C-o> d b c <Esc>", "A a <Left> b <Esc>",
               "A a <C-r>= 1+ 1<CR> b <Esc>", "A a <C-t> b <Esc>", "A a b <Esc> A <C-a> <Esc>"],
    "replace": ["R a b c <BS> <BS> <Esc>", "R a <CR> b <BS> <BS> <BS> <Esc>", "gR a <CR> b <Esc>"],
    "completion": ["o alp <C-n> <C-n> <C-y> <Esc>", "A <Space>al <C-p> <C-e> x <Esc> j .",
                   "o <Space> <C-x> <C-l> <C-p> <Esc>", "o be <C-x> <C-n> <C-x> <C-n> ; <Esc>"],
    "command line": [": <C-r>=line('.')<CR> ,+1d <CR>", "/ bet a <CR> x", "? gam <Esc> x",
                     ": .,+2g/alp/normal <Space>A! <CR>", "q: i <C-r>=g:line<CR> d <CR>"],
    "confirm": [":.,+3s/a/oo/gce<CR> y n y <Esc> <Esc>", ":.,+2s/beta/x\\ry/ce<CR> y <Esc> <Esc>",
                ":.,+2g/alp/s/gamma/delta/ce<CR> y <Esc> <Esc> <Esc>"],
    "macro": ["qq A a b <Esc> j q @q", "qq d w j q 2@q"],
    "plugin": ["<F2> x", "<F3> j"],
    "snippet": ["o <F4> a b <Tab> c <Tab> d <Esc>", "A <F4> <Tab> c <S-Tab> a <Tab> <Tab> <Esc>"],
}
# With a menu that is always open, these keys ignore it, and the others make use of it.
PAST_MENUS = ["A <Space> a l p <Space> b e <Esc> j .", "o a l <BS> l p ; g <Esc>",
              "A x <C-w> <Esc>"]
IN_MENUS = ["A <Space> a l <C-n> <C-n> <C-y> ; <Esc>", "o b <C-n> <Space> g <C-e> <Esc> j ."]
MENUS = ["setlocal autocomplete", "setlocal completeopt=menuone,noselect | lua agent.offer_menus()",
         "setlocal completeopt=menuone,noinsert | lua agent.offer_menus()"]

SETUP = r"""
    vim.cmd('iabbrev teh the')
    -- As plugins do, these remember a line while they wait for a key.
    vim.keymap.set('n', '<F2>', function()
      local line = vim.fn.line('.')
      vim.fn.setline(line, vim.fn.getcharstr())
    end)
    vim.keymap.set('n', '<F3>', function()
      return vim.fn.line('.') .. 'Gd' .. vim.fn.getcharstr()
    end, { expr = true })
    vim.keymap.set('i', '<F4>', function() vim.snippet.expand('f(${1:x}, $2)\n$1 $0') end)
    vim.cmd([[autocmd CmdwinEnter * let g:line = line('.', win_getid(winnr('#')))]])
"""


def random_case(rng, menus):
    """The options, the keys, and how long the edit is said to have waited."""
    options, waited, extra = "", 0, []
    if rng.random() < 0.25:
        options = rng.choice(menus)
        waited, extra = rng.choice([(0, IN_MENUS), (0, PAST_MENUS), (60_000, PAST_MENUS)])
    kinds = ["normal", "operator"] if extra else list(COMMANDS)
    commands = [rng.choice(COMMANDS[rng.choice(kinds)]) for _ in range(rng.randint(1, 3))]
    commands.insert(rng.randrange(len(commands)), rng.choice(extra or COMMANDS["insert"]))
    return options, " ".join(commands).split(), waited


def play(nvim, path, start, options, keys, edit=None, arrival=None):
    """Returns what the user is left with, and whether the edit had to wait."""
    nvim.command("silent! bwipeout! a.txt")
    path.write_text(TEXT)
    nvim.command(f"edit a.txt | call cursor({start}) | {options}")
    nvim.command("let [@a, @q, @\"] = ['', '', '']")
    landed, waited = True, False
    for index, key in enumerate(keys):
        nvim.keys(key)
        if index == arrival:
            nvim.lua("agent.patch('a.txt', ...)", *edit)
            landed = False
        if not landed:
            landed = nvim.let_agent_try()
            waited |= not landed
    nvim.keys("<Esc>")
    if edit:
        nvim.wait_for_agent()
    return nvim.eval("""{
        line = vim.api.nvim_get_current_line(), column = vim.fn.col('.'),
        row = vim.fn.line('.') - vim.fn.index(vim.fn.getline(1, '$'), ''),
        registers = vim.tbl_map(vim.fn.getreg, { '"', 'a', 'q' }),
        history = agent.undo_history(),
    }"""), waited


def without_repeats(texts):
    return [text for text, _ in itertools.groupby(texts)]


def check(plain, edited, edit):
    history, expected = (without_repeats(run.pop("history")) for run in (edited, plain))
    assert history[0] == expected[0].replace(*edit)
    assert edited == plain
    # The edit is one undo step. Besides that it may only split one of the user's in two.
    step = sum(edit[0] not in text or "NEW" in text for text in history)
    assert history[step - 1] == history[step].replace(*edit)
    head, tail = TEXT[:TEXT.index("\n\n")], TEXT[TEXT.rindex("\n\n"):]
    users = without_repeats(head + text[text.index("\n\n"):text.rindex("\n\n")] + tail
                            for text in history)
    assert expected in [users] + [without_repeats(users[:index] + users[index + 1:])
                                  for index in range(len(users))]


def test_an_edit_at_a_random_point_changes_nothing_that_the_user_does(start, workspace):
    nvim, path = start(), workspace / "a.txt"
    nvim.load_agent()
    nvim.lua(SETUP)
    nvim.keys(":Lockstep<CR><Esc><C-w>h")
    menus = MENUS if nvim.eval("vim.fn.exists('+autocomplete')") else MENUS[1:]
    waits, failures = 0, []
    for seed in range(SEED, SEED + CASES):
        rng = random.Random(seed)
        options, keys, waited_ms = random_case(rng, menus)
        place, edit = [rng.randint(25, 40), rng.randint(1, 20)], rng.choice(EDITS)
        arrival = rng.randrange(len(keys))
        nvim.lua("agent.waited_ms = ...", waited_ms)
        plain, _ = play(nvim, path, place, options, keys)
        edited, waited = play(nvim, path, place, options, keys, edit, arrival)
        waits += waited
        try:
            check(plain, edited, edit)
        except AssertionError as error:
            typed = " ".join([*keys[:arrival + 1], "[edit]", *keys[arrival + 1:]])
            failures.append(f"LOCKSTEP_TEST_SEED={seed} {options} {typed}\n{str(error)[-700:]}")
    print(f"{CASES} cases, {len(failures)} failed; the edit waited in {waits}")
    assert not failures, "\n\n".join(failures)
    assert CASES < 20 or 0 < waits < CASES
