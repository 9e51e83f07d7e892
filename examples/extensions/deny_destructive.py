#!/usr/bin/env python3
"""A Lockstep extension that denies commands which throw work away.

It reads a command as words, so it catches slips. A script or `eval` gets past it: the sandbox is
what holds a command that means harm.
"""

from __future__ import annotations

import json
import re
import shlex
import sys
from pathlib import PurePath
from typing import Any, Iterator

PUNCTUATION = ";&|()`\n"
SHELLS = {"sh", "bash", "dash", "zsh"}
WRAPPERS = {"sudo", "doas", "env", "command", "exec", "nice", "nohup", "time", "timeout", "xargs",
            "find", "if", "then", "else", "while", "do", "{", "!"}


def simple_commands(script: str) -> Iterator[list[str]]:
    """The words of each command of a list, a pipeline or a subshell."""
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    for token in lexer:
        if token and not token.strip(PUNCTUATION):
            yield words
            words = []
        else:
            words.append(token)
    yield words


def has_flag(words: list[str], letters: str, *names: str) -> bool:
    return any(word in names or re.fullmatch(rf"-[A-Za-z]*[{letters}][A-Za-z]*", word)
               for word in words)


def harm_of_git(words: list[str]) -> str | None:
    if "reset" in words and "--hard" in words:
        return "git reset --hard discards uncommitted work"
    if "clean" in words and has_flag(words, "f", "--force"):
        return "git clean deletes untracked files"
    if "push" in words and (has_flag(words, "f", "--force") or any(w[:1] == "+" for w in words)):
        return "a forced push overwrites other people's commits"
    if ("checkout" in words or "restore" in words) and "." in words and "--staged" not in words:
        return "it discards every uncommitted change"
    return None


def harm_of_program(program: str, arguments: list[str]) -> str | None:
    if program == "rm" and has_flag(arguments, "rR", "--recursive"):
        return "rm -r deletes whole folders"
    if program == "find" and "-delete" in arguments:
        return "find -delete deletes every match"
    if program == "dd" and any(word.startswith("of=/dev/") for word in arguments):
        return "it writes to a device"
    if program in ("shred", "wipefs") or program.startswith("mkfs"):
        return f"{program} destroys data"
    if program in SHELLS and has_flag(arguments, "c"):
        return next(filter(None, map(harm_of, arguments)), None)
    return harm_of_git(arguments) if program == "git" else None


def harm_of(script: str) -> str | None:
    """Raises ValueError if the script's quotes do not balance."""
    for words in simple_commands(script):
        wrapped = False
        for index, word in enumerate(words):
            program = PurePath(word).name
            if harm := harm_of_program(program, words[index + 1:]):
                return harm
            wrapped = wrapped or program in WRAPPERS
            if not wrapped and "=" not in word:
                break
    return None


def judge(call: dict[str, Any]) -> dict[str, str]:
    try:
        harm = harm_of(call.get("command", ""))
    except ValueError:
        return {"decision": "ask", "reason": "its quoting is too unusual to check."}
    return {"decision": "deny", "reason": f"{harm}."} if harm else {}


def main() -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" not in message:
            continue
        result: object = {}
        if message["method"] == "initialize":
            result = {"hooks": ["tool_call"]}
        elif message["method"] == "tool_call":
            result = judge(message["params"])
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main()
