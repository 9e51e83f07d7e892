"""`lockstep audit`: a readable account, and a chain and a signature that catch tampering."""

import hashlib
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness.provider import Call

HOSTILE = "\x1b]0;title\x07\u202e\r\n#99   forged event"


@dataclass
class Recorded:
    id: str
    log: Path
    lines: list


@pytest.fixture
def session(serve, provider, state):
    provider.add(Call("run_command", {"command": "echo made > new.txt; printf '\\033[2J'"}),
                 Call("run_command", {"command": "echo refused"}), HOSTILE)
    server = serve({**provider.settings(), "mode": "ask"})
    server.approve = lambda asked: ({"decision": "deny", "reason": "not that one"}
                                    if "refused" in asked["command"] else "allow")
    server.prompt("Make a file")
    server.call("list_files", glob="x" * 300_000)
    server.close()
    log = state / "sessions" / server.session / "events.jsonl"
    return Recorded(server.session, log, log.read_bytes().splitlines(keepends=True))


def rechained(lines):
    head, result = "", []
    for line in lines:
        event = line[line.index(b'"event":') + 8:-2]
        head = hashlib.sha256(head.encode() + event).hexdigest()
        result.append(b'{"hash":"%s","event":%s}\n' % (head.encode(), event))
    return result


def first_bad(result):
    assert result.returncode == 1, result
    return int(re.search(r"first bad seq (\d+)", result.stdout + result.stderr)[1])


def damaged(lines):
    """Each way to tamper with the events, and the first seq that it spoils."""
    return [(lines[:4] + [lines[4].replace(b'"time":"2', b'"time":"1')] + lines[5:], 5),
            (lines[:4] + lines[5:], 5), (lines[:4] + [lines[5], lines[4]] + lines[6:], 5),
            (lines[:5] + lines[4:], 6), (lines[1:], 1), ([], 1),
            (lines[:-1] + [lines[-1][:40]], len(lines))]


def test_show_tells_what_happened_and_cannot_drive_the_terminal(cli, session):
    result = cli("audit", "show", session.id)
    assert result.returncode == 0
    for expected in ["Make a file", "$ echo made > new.txt", ": ask.", ": allow", ": deny",
                     "not that one", "exit 0", "created: new.txt", "+made", "tokens in",
                     "Commands run: 1", "OK: "]:
        assert expected in result.stdout
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f\u202e]", result.stdout)
    assert "forged event" in result.stdout
    assert re.findall(r"^#(\d+)", result.stdout, re.M) == [
        str(seq + 1) for seq in range(len(session.lines))]


def test_verify_names_the_first_bad_event(cli, session):
    assert json.loads(session.lines[-1])["hash"] in cli("audit", "verify", session.id).stdout
    for lines, seq in damaged(session.lines):
        session.log.write_bytes(b"".join(lines))
        assert first_bad(cli("audit", "verify", session.id)) == seq
    assert first_bad(cli("audit", "show", session.id)) == len(session.lines)
    assert first_bad(cli("audit", "export", session.id)) == len(session.lines)


def test_a_large_value_beside_the_log_is_checked_too(cli, session):
    seq = next(n + 1 for n, line in enumerate(session.lines) if b'"$blob"' in line)
    for blob in (session.log.parent / "blobs").iterdir():
        blob.write_text("other")
    assert first_bad(cli("audit", "verify", session.id)) == seq


def test_arguments_that_look_like_a_large_value_do_not_spoil_the_log(cli, serve):
    server = serve()
    server.call("list_files", **{"$blob": "0" * 64, "size": 1})
    assert cli("audit", "verify", server.session).returncode == 0


def test_a_cut_or_rebuilt_log_is_caught_given_the_head_or_an_export(cli, session):
    hashes = [json.loads(line)["hash"] for line in session.lines]
    export = cli("audit", "export", session.id).stdout.strip()
    for given in (["--head", hashes[-1]], ["--head", hashes[3]], ["--against", export]):
        assert cli("audit", "verify", session.id, *given).returncode == 0

    session.log.write_bytes(b"".join(session.lines[:7]))
    assert cli("audit", "verify", session.id).returncode == 0
    assert first_bad(cli("audit", "verify", session.id, "--head", hashes[-1])) == 8
    assert first_bad(cli("audit", "verify", session.id, "--against", export)) == 8

    session.log.write_bytes(b"".join(rechained(damaged(session.lines)[0][0])))
    assert cli("audit", "verify", session.id).returncode == 0
    assert cli("audit", "verify", session.id, "--head", hashes[-1]).returncode == 1
    assert first_bad(cli("audit", "verify", session.id, "--against", export)) == 5


def test_an_export_stands_alone_and_shows_any_change(cli, session, workspace, state, env, scratch):
    assert cli("audit", "export", session.id, "--output", "e.jsonl").returncode == 0
    assert (state / "audit/key.pem").stat().st_mode & 0o777 == 0o600
    env["LOCKSTEP_HOME"] = str(scratch / "elsewhere")
    assert "--key" in cli("audit", "verify", "e.jsonl").stderr
    assert "$ echo made" in cli("audit", "show", "e.jsonl").stdout

    lines = (workspace / "e.jsonl").read_bytes().splitlines(keepends=True)
    seal, blobs, events = lines[:1], lines[1:-len(session.lines)], lines[-len(session.lines):]
    assert events == session.lines and blobs

    def verify(*parts):
        (workspace / "e.jsonl").write_bytes(b"".join(sum(parts, [])))
        return cli("audit", "verify", "e.jsonl", "--key", state / "audit/key.pub")
    assert verify(seal, blobs, events).returncode == 0
    added = events[-1].replace(b'"seq":%d' % len(events), b'"seq":%d' % (len(events) + 1))
    for changed, seq in [*damaged(events), (events[:-2], len(events) - 1),
                         (rechained(damaged(events)[0][0]), 1),
                         (rechained(events + [added]), len(events) + 1)]:
        assert first_bad(verify(seal, blobs, changed)) == seq
    altered = [blob.replace(b"xx", b"xy", 1) for blob in blobs]
    assert "large value" in verify(seal, altered, events).stdout
    assert "large value" in verify(seal, events).stdout
    forged = verify([seal[0].replace(b'"exportedAt":"2', b'"exportedAt":"1')], blobs, events)
    assert forged.returncode == 1 and "signature" in forged.stderr
    assert verify(blobs, events).returncode == 1


def test_keys_and_signatures_are_those_of_openssl(cli, session, workspace, require_program):
    def openssl(*words):
        subprocess.run([require_program("openssl"), *words], cwd=workspace, check=True)
    openssl("genpkey", "-algorithm", "ed25519", "-out", "team.pem")
    openssl("pkey", "-in", "team.pem", "-pubout", "-out", "team.pub")
    cli("audit", "export", session.id, "--output", "own.jsonl")
    export = cli("audit", "export", session.id, "--key", "team.pem", "--output", "-").stdout
    (workspace / "team.jsonl").write_text(export)

    assert cli("audit", "verify", "team.jsonl", "--key", "team.pub").returncode == 0
    assert "not by this key" in cli("audit", "verify", "team.jsonl").stderr
    assert "not by this key" in cli("audit", "verify", "own.jsonl", "--key", "team.pub").stderr
    assert "not an Ed25519 public key" in cli("audit", "verify", "own.jsonl", "--key",
                                              "own.jsonl").stderr
    seal = export.split("\n")[0]
    (workspace / "message").write_text(seal[seal.index('"export":') + 9:-1])
    (workspace / "signature").write_bytes(bytes.fromhex(json.loads(seal)["signature"]))
    openssl("pkeyutl", "-verify", "-pubin", "-inkey", "team.pub", "-rawin", "-in", "message",
            "-sigfile", "signature")


def test_bad_input_is_named(cli, session):
    assert "no session" in cli("audit", "verify", "../nothing").stderr
    assert "64 hex" in cli("audit", "verify", session.id, "--head", "abc").stderr
    assert "Cannot" in cli("audit", "export", session.id, "--output", "missing/e.jsonl").stderr
