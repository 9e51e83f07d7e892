"""Each story uses one front end as another program would, and notes what is said on its `Stage`.

A story may grow, but what it has sent in a recorded release must stay.
"""

from . import acp, command_line, key_proxy, native, plain, programs, settings, web

STORIES = {
    "native-edits": native.edits,
    "native-commands": native.commands,
    "native-turns": native.turns,
    "native-compaction": native.compaction,
    "native-errors": native.errors,
    "plain": plain.story,
    "acp": acp.story,
    "web": web.story,
    "command-line": command_line.story,
    "key-proxy": key_proxy.story,
    "extension": programs.extension,
    "mcp": programs.mcp,
    "settings": settings.story,
}
