"""Usage: guard.py ROOT

Fails if the source breaks one of the rules that Lockstep's promises rest on. Each list below is the
whole of what is allowed, so widening one is a change that a reviewer sees.
"""

from __future__ import annotations

import re
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterator

LAYERS = {
    "base": {"base"},
    "protocol": {"base", "protocol"},
    "workspace": {"base", "workspace"},
    "sandbox": {"base", "sandbox"},
    "server": {"base", "protocol", "workspace", "sandbox", "server"},
}
# Each folder of server/ may include the folders in its row, and whatever those may include.
SERVER_FOLDERS = {
    "config": "", "secrets": "", "http": "", "editor": "",
    "events": "config",
    "journal": "events",
    "media": "events http",
    "audit": "journal",
    "policy": "events",
    "model": "events http secrets",
    "call": "policy",
    "index": "config secrets",
    "edits": "call editor",
    "review": "edits index",
    "commands": "drafts secrets",
    "drafts": "review",
    "view": "commands",
    "tools": "view media",
    "extensions": "view media",
    "agent": "view model journal",
    "context": "tools extensions",
    "session": "agent context audit",
    "remote": "config editor",
    "far": "model remote",
    "targets": "session far",
    "api": "targets remote far",
    "via": "api front",
    "cli": "via",
}
# A front end sees only these, and of api/ only the headers below.
FRONT_SEES = {"front", "events", "editor", "config", "http", "secrets"}
API_HEADERS = {"api/host.hpp", "api/subscriber.hpp"}
SHIPPED = (*LAYERS, "clients", "examples", "lua", "plugin")

HOSTS = {
    "127.0.0.1", "localhost",
    # The presets, which are contacted only once the user has chosen one or given it a key.
    "api.anthropic.com", "api.deepseek.com", "api.groq.com", "api.mistral.ai", "api.openai.com",
    "api.x.ai", "generativelanguage.googleapis.com", "openrouter.ai",
    # Only for `lockstep models --refresh`.
    "models.dev",
    # Names that are never fetched.
    "json-schema.org", "www.w3.org",
}
START_PROCESSES = ["sandbox/spawn_*.cpp", "sandbox/supervisor/main.cpp"]
RUN_ON_HOST = {
    "server/targets/pod.cpp": "the user's kubectl",
    "server/targets/set_up.cpp": "git, with no configuration, in a new throwaway copy",
    "sandbox/*": "the backends' own helpers",
    "server/model/keyring.cpp": "the user's apiKeyCommand",
    "server/media/converter.cpp": "Lockstep itself, which confines itself before it parses",
    "server/api/draft_process.cpp": "Lockstep itself, to hold a draft",
    "server/commands/git_home.cpp": "git, to read the user's name and e-mail",
    "server/extensions/packages/*": "git, to fetch a package",
    "server/far/shell.cpp": "the user's `via` command",
    "server/front/web/launcher.cpp": "the user's browser",
}
CREATE_FILES = {
    "server/targets/*": "the throwaway copy on a target",
    "base/files.cpp": "the helpers below",
    "workspace/disk/*": "the one write path, and its intents in the state folder",
    "workspace/checkpoints/*": "the checkpoint store in the state folder",
    "sandbox/*": "mount points and helpers in the folders that the server hands it",
    "server/cli/audit.cpp": "the export that the user asked for",
    "server/cli/command_line.cpp": "only /dev/null",
    "server/remote/socket.cpp": "sockets in the state folder, and briefly a short link to it",
    "server/config/amend.cpp": "the user's settings, when they set up a model",
    **dict.fromkeys([
        "server/audit/signing.cpp", "server/cli/doctor.cpp", "server/config/trust.cpp",
        "server/commands/buffer_copies.cpp", "server/commands/git_guard.cpp",
        "server/commands/output_file.cpp", "server/api/draft_process.cpp",
        "server/session/delegation.cpp",
        "server/commands/launcher.cpp", "server/commands/run_folder.cpp", "server/journal/*",
        "server/commands/stand_ins.cpp",
        "server/session/merge_ledger.cpp",
        "server/session/marks.cpp", "server/session/unfinished_reply.cpp",
        "server/extensions/mcp/oauth/store.cpp",
        "server/extensions/packages/*", "server/front/lsp/window.cpp", "server/model/key_proxy.cpp",
        "server/model/catalog.cpp", "server/far/visit.cpp", "server/remote/directory.cpp",
        "server/policy/grants.cpp", "server/index/tracked_secrets.cpp",
        "server/edits/unlogged_write.cpp", "server/far/install.cpp",
        "server/drafts/*",
        "server/review/unfinished_command.cpp", "server/secrets/logins.cpp",
        "server/review/command_journal.cpp", "server/review/sealed_store.cpp",
        "server/session/delegation.cpp",
        "server/session/sessions.cpp", "server/front/web/*",
        "server/front/terminal/chat/history.cpp",
    ], "below `Paths::state`"),
}

URL = re.compile(r"\b[a-z][a-z0-9+]*://(?:[^\s/@\"']*@)?([a-z0-9-]+(?:\.[a-z0-9-]+)+)", re.I)
INCLUDE = re.compile(r'^#include ["<](\w+)/')
SERVER_INCLUDE = re.compile(r'^#include ["<]server/((\w+)/[^">]+)')
NAMESPACE = re.compile(r"\b(\w+)::")
# A session has a `fork` too, which takes arguments or is a const member.
PROCESS = re.compile(r"\bv?fork\(\)(?! const)|SYS_(?:clone|v?fork|exec)|(?<![\w.>])"
                     r"(?:_*clone3?|posix_spawnp?|f?exec[lv]p?e?|system|popen)\(")
ON_HOST = re.compile(r"\b(?:run|startOutside|start|startDetached)OnHost\(")
CREATE = re.compile(
    r"O_CREAT|O_TMPFILE|ofstream|temp_directory_path|::link\(|"
    r"\b(?:mkdir(?:at)?|mk[ds]temp|fopen|creat"
    r"|create_director\w+|create_symlink|copy_file|symlink(?:at)?|linkat|rename(?:at2?)?"
    r"|writePrivateFile|makePrivateFolders)\(")
ACTION = re.compile(r"\buses:\s*['\"]?([^\s'\"]+)")


def listed(name: str, patterns: list[str] | dict[str, str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def reachable_from(folder: str) -> set[str]:
    direct = SERVER_FOLDERS.get(folder, "").split()
    return {folder}.union(*(reachable_from(other) for other in direct))


def faults_in_server(folder: str, code: str) -> Iterator[str]:
    if folder not in SERVER_FOLDERS and folder != "front":
        if code.startswith("#include"):
            yield f"server/{folder}/ is not in SERVER_FOLDERS"
        return
    allowed = FRONT_SEES if folder == "front" else reachable_from(folder)
    for header, included in SERVER_INCLUDE.findall(code):
        if included not in allowed and not (folder == "front" and header in API_HEADERS):
            yield f"server/{folder}/ must not include server/{header}"
    if folder == "front":
        # The API's headers bring in a few of the inner ones.
        for inner in set(NAMESPACE.findall(code)) & set(SERVER_FOLDERS) - FRONT_SEES - {"api"}:
            yield f"a front end must reach {inner}:: through api::Host"


def faults_in_cpp(name: str, code: str) -> Iterator[str]:
    layer = name.split("/")[0]
    for included in INCLUDE.findall(code):
        if included in LAYERS and included not in LAYERS[layer]:
            yield f"{layer}/ must not include {included}/"
    if layer == "server" and name.count("/") > 1:
        yield from faults_in_server(name.split("/")[1], code)
    if layer == "workspace" and "base/async/" in code:
        yield "workspace/ must not know the event loop"
    if PROCESS.search(code) and not listed(name, START_PROCESSES):
        yield "starts a process outside the executor"
    if ON_HOST.search(code) and not listed(name, RUN_ON_HOST):
        yield "runs a program outside the sandbox, and is not in RUN_ON_HOST"
    if CREATE.search(code) and name.endswith(".cpp") and not listed(name, CREATE_FILES):
        yield "creates files; keep them in the state folder, and list it in CREATE_FILES"


def faults_in_line(name: str, line: str) -> Iterator[str]:
    top = name.split("/")[0]
    if top in SHIPPED:
        for host in URL.findall(line):
            if host not in HOSTS and not re.search(r"(^|\.)example\.(com|org)$", host):
                yield f"names the host {host}, which is not in HOSTS"
    if top in LAYERS and name.endswith((".cpp", ".hpp")):
        yield from faults_in_cpp(name, re.sub(r"(^|\s)//.*", "", line))
    if line == "#include <fmt/core.h>":
        yield "fmt 12 has no fmt::format in core.h; include <fmt/format.h>"
    if top == ".github":
        for action in ACTION.findall(line):
            if not re.search(r"@[0-9a-f]{40}$", action) and not action.startswith("./"):
                yield f"{action} is not pinned to a commit"


def main(root: Path) -> int:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=root, text=True).split("\0")
    texts = {name: (root / name).read_text(errors="replace")
             for name in names if (root / name).is_file()}
    faults = [f"{name}:{number}: {fault}" for name, text in texts.items()
              for number, line in enumerate(text.split("\n"), 1)
              for fault in faults_in_line(name, line)]
    print("\n".join(faults) or "guard: no faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
