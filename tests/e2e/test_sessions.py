"""Listing, loading, forking and closing sessions, and what is left after a crash."""

import fcntl
import itertools
import random
import resource
import sys
import threading

import pytest
from harness.provider import STALL, Call, Reply, ScriptedProvider
from harness.rpc import RpcError
from harness.waiting import let_file_times_pass


def log_of(state, session):
    return state / "sessions" / session / "events.jsonl"


def texts(request):
    return [message.text for message in request.messages]


@pytest.fixture
def finished(serve, provider):
    """The id of a closed session with one turn."""
    provider.default = "Answer"
    server = serve(provider.settings())
    server.prompt("First question\nwith a second line")
    server.close()
    return server.session


def test_list_shows_this_workspaces_sessions_with_titles(serve, finished, scratch, cli, state):
    let_file_times_pass()
    server = serve()
    named = server.new_session(title="Old")
    server.ask("session/configure", title="Named")
    (scratch / "other").mkdir()
    serve(root=scratch / "other").new_session()
    listed = server.request("session/list")["sessions"]
    assert [(one["sessionId"], one["title"]) for one in listed] == [
        (named, "Named"), (finished, "First question…")]
    assert [line.split()[0] for line in cli("sessions").stdout.splitlines()] == [named, finished]

    (log_of(state, named).parent / "summary.json").unlink()
    assert server.request("session/list")["sessions"][0]["title"] == "Named"


def test_load_pages_and_restores_the_options_and_the_dialogue(serve, provider):
    provider.default = "Answer"
    first = serve(provider.settings())
    first.new_session(mode="plan", model="scripted/other")
    first.prompt("One")
    first.close()

    server = serve(provider.settings())
    assert server.load(first.session, limit=3) == first.events()
    page = server.ask("session/load", afterSeq=2, limit=2)
    assert [entry["event"]["seq"] for entry in page["events"]] == [3, 4] and page["more"]
    server.prompt("Two")
    assert texts(provider.requests[1]) == ["One", "Answer", "Two"]
    assert provider.requests[1].model == "other" and "plan mode" in provider.requests[1].system


def test_only_one_server_writes_a_session_and_any_can_follow_it(serve):
    owner, other = serve(), serve()
    with pytest.raises(RpcError, match="locked"):
        other.load(owner.session)
    with pytest.raises(RpcError, match="locked"):
        other.ask("session/delete")
    seen = len(other.load(owner.session, readOnly=True))
    owner.call("list_files")
    page = other.ask("session/load", readOnly=True, afterSeq=seen)
    assert [entry["event"] for entry in page["events"]] == owner.events()[seen:]
    with pytest.raises(RpcError, match="session/load"):
        other.call("list_files")

    owner.ask("session/close")
    other.load(owner.session)
    assert other.call("list_files")["ok"]


def test_close_and_delete_end_a_running_turn(serve, provider, state):
    provider.default = STALL
    server = serve(provider.settings())
    for count, method in enumerate(["session/close", "session/delete"], 1):
        server.new_session()
        server.start_turn("Go")
        provider.wait_for_requests(count)
        server.ask(method)
        assert server.events()[-1]["data"]["reason"] == "cancelled"
        assert log_of(state, server.session).parent.exists() == (method == "session/close")


def test_a_fork_goes_its_own_way_from_any_event(serve, provider, cli, state):
    provider.add(Call("list_files"), "Answer")
    provider.default = "Later"
    server = serve(provider.settings())
    server.prompt("One")
    original, events = server.session, server.events()
    before = log_of(state, original).read_bytes()
    for event in events:
        fork = server.request("session/fork", {"sessionId": original, "afterSeq": event["seq"]})
        assert server.load(fork["sessionId"])[:event["seq"]] == events[:event["seq"]]
        assert server.prompt("Two")["reason"] == "completed"
        assert ("Answer" in texts(provider.requests[-1])) == (event["seq"] >= len(events) - 2)
    assert cli("audit", "verify", server.session).returncode == 0
    assert log_of(state, original).read_bytes() == before
    with pytest.raises(RpcError, match="must be from 1 to"):
        server.request("session/fork", {"sessionId": original, "afterSeq": 999})


def test_sessions_in_one_server_run_at_once(serve, provider):
    go_on = threading.Event()
    provider.add(Reply(["Slow", go_on]), "Quick")
    server = serve(provider.settings())
    slow, turn = server.session, server.start_turn("One")
    provider.wait_for_requests(1)
    server.new_session()
    assert server.prompt("Two")["reason"] == "completed"
    assert texts(provider.requests[1]) == ["Two"]
    go_on.set()
    server.load(slow)
    assert server.finish(turn)["reason"] == "completed"


def test_a_log_cut_at_each_byte_of_its_last_record_goes_on(serve, finished, state, cli):
    log = log_of(state, finished)
    whole = log.read_bytes()
    start = whole.rindex(b"\n", 0, -1) + 1
    tails = [whole[start:end] for end in range(start + 1, len(whole))]
    server = serve()
    for tail in [*tails, b"\0" * 300, whole[start:start + 50] + b"\0" * 20 + whole[start + 70:]]:
        log.write_bytes(whole[:start] + tail)
        events = server.load(finished)
        assert log.read_bytes().startswith(whole[:start])
        assert any("torn" in event["data"].get("message", "") for event in events)
        assert [event["type"] for event in events].count("turn.finished") == 1
        server.ask("session/close")
        assert server.load(finished) == events
        server.ask("session/close")
    assert cli("audit", "verify", finished).returncode == 0


@pytest.mark.parametrize("old, new, seq", [
    (b"First", b"Forst", 4), (b"First", b"\0\0\0\0\0", 4), (b'"completed"', b'"cancelled"', 8)])
def test_damage_is_reported_and_left_alone(serve, provider, finished, state, old, new, seq):
    log = log_of(state, finished)
    damaged = log.read_bytes().replace(old, new)
    log.write_bytes(damaged)
    server = serve(provider.settings())
    with pytest.raises(RpcError, match=f"damaged at seq {seq}"):
        server.load(finished)
    page = server.ask("session/load", readOnly=True)
    assert (len(page["events"]), page["damage"]["seq"]) == (seq - 1, seq)
    server.load(server.ask("session/fork")["sessionId"])
    assert server.prompt("Go on")["reason"] == "completed"
    assert log.read_bytes() == damaged


def test_loading_makes_loosened_files_private_again(serve, finished, state):
    log = log_of(state, finished)
    log.chmod(0o666)
    log.parent.chmod(0o777)
    serve().load(finished)
    assert (log.stat().st_mode & 0o777, log.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def fill_the_disk_and_prompt(server, provider, workspace, fill):
    def fill_then_call(_):
        fill()
        return Reply("x" * 100_000, [Call("run_command", {"command": "touch unlogged"})])
    provider.add(fill_then_call)
    ending = server.prompt("Go")
    assert ending["reason"] == "error" and "disk space" in ending["error"]["message"]
    assert not (workspace / "unlogged").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_file_size_limit_stops_the_turn_before_any_unlogged_action(
        serve, provider, workspace, cli):
    server = serve(provider.settings())

    def limit(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    fill_the_disk_and_prompt(server, provider, workspace, lambda: limit(50_000))
    limit(1)
    turn = server.start_turn("Go")
    assert server.wait_until(lambda: server.received("session/failed"))[0]["turnId"] == turn
    limit(resource.RLIM_INFINITY)
    provider.add("Fine")
    assert server.prompt("Go")["reason"] == "completed"
    assert cli("audit", "verify", server.session).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_a_full_disk_stops_the_turn_before_any_unlogged_action(
        serve, provider, workspace, state, require_program):
    state.mkdir(parents=True)
    server = serve(provider.settings(), prefix=[
        require_program("unshare"), "-Urm", "sh", "-c",
        'mount -t tmpfs -o size=1m,mode=700 small "$LOCKSTEP_HOME" && exec "$@"', "sh"])

    def fill():
        with pytest.raises(OSError), open(f"/proc/{server.process.pid}/root{state}/x", "wb") as x:
            x.write(bytes(2 << 20))
    fill_the_disk_and_prompt(server, provider, workspace, fill)


def test_a_server_killed_at_200_points_resumes_and_reruns_nothing(serve, workspace, state, cli):
    """Each kill comes a seeded moment after a seeded event, so they fall all over a turn."""
    names = itertools.count()

    def step(request):
        if request.prompt == "Resume" or request.messages[-1].role == "tool":
            return "Done"
        name = next(names)
        return [Call("apply_patch", {"files": [{"path": f"{part}{name}", "digest": None,
                                                "content": "x"} for part in "ab"]}),
                Call("run_command", {"command": f"echo {name} >> ran"}), Call("list_files")]

    chance = random.Random(5)
    interrupted = 0
    with ScriptedProvider(default=step) as provider:
        server = serve(provider.settings())
        for _ in range(200):
            session = server.new_session()
            seq, spins = chance.randint(3, 20), chance.randrange(50_000)
            server.start_turn("Go")
            server.wait_until(lambda: len(server.events()) >= seq)
            sum(range(spins))
            server.kill()
            told = server.events()
            # A child that had not yet reached exec shares the lock for a moment longer.
            with log_of(state, session).open() as log:
                fcntl.flock(log, fcntl.LOCK_EX)

            server = serve(provider.settings())
            events = server.load(session)
            assert events[:len(told)] == told
            requested, results = ([event["data"] for event in events if event["type"] == kind]
                                  for kind in ("tool.requested", "tool.finished"))
            assert [one["callId"] for one in requested] == [one["callId"] for one in results]
            interrupted += any(one["result"].get("error", {}).get("code") == "interrupted"
                               for one in results)
            assert server.prompt("Resume")["reason"] == "completed"
    assert interrupted >= 20
    assert cli("audit", "verify", session).returncode == 0
    ran = (workspace / "ran").read_text().split()
    assert len(ran) == len(set(ran))
    first, second = ({path.name[1:] for path in workspace.glob(part + "*")} for part in "ab")
    assert first == second
