"""The file tools read what a command could read, and nothing more."""

from pathlib import Path

from sandbox_box import SECRET


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def codes(server, path):
    return {result.get("error", {}).get("code") for result in (
        server.call("read_file", path=str(path)), server.call("list_files", path=str(path)),
        server.call("search", pattern=".", path=str(path)))}


def test_the_system_and_granted_folders_are_read_less_their_secrets(box):
    library = box.scratch / "library"
    source = write(library / "src/lib.c", "int needle;\n")
    for secret in (".env", "src/.env", ".ssh/config"):
        write(library / secret, f"needle {SECRET}\n")
    private = write(box.home / "notes", f"needle {SECRET}\n")
    (library / "notes").symlink_to(private)
    (box.workspace / "vendor").symlink_to(library)
    server = box.start(read=[str(library)])

    system = Path("/etc/passwd")
    assert server.call("read_file", path=str(system))["content"] == system.read_text()
    for path in (str(library), "../library", "vendor"):
        assert server.call("read_file", path=f"{path}/src/lib.c")["content"] == "int needle;\n"
        assert server.call("search", pattern="needle", path=path)["matches"] == [
            {"path": str(source), "line": 1, "text": "int needle;"}]
    assert server.call("list_files", path=str(library), depth=1)["files"] == [
        f"{library}/notes", f"{library}/src/"]
    for secret in (".env", "src/.env", ".ssh/config"):
        assert codes(server, library / secret) == {"sensitive_path"}
    for path in (private, "~/notes", library / "notes", library / "../home/notes"):
        assert codes(server, path) == {"outside_workspace"}, path
    change = {"path": str(source), "digest": None, "content": ""}
    assert server.call("apply_patch", files=[change])["error"]["code"] == "outside_workspace"


def test_what_commands_left_in_their_own_folders_is_read(box):
    private = write(box.scratch / "elsewhere/notes", SECRET)
    made = box.server.call("run_command", command=(
        'mkdir -p ~/cache && echo fetched > ~/cache/lib.go && echo built > "$TMPDIR/log" &&'
        f' ln -s {private} "$TMPDIR/link" && ln -s log "$TMPDIR/alias" && echo "$HOME" "$TMPDIR"'))
    home, temporary = made["output"].split()
    call = box.server.call
    assert call("read_file", path=f"{temporary}/alias")["content"] == "built\n"
    assert call("search", pattern="fetched", path=f"{home}/cache", output="files")["files"] == [
        f"{home}/cache/lib.go"]
    assert call("search", pattern=f"built|{SECRET}", path=temporary, output="files")["files"] == [
        f"{temporary}/log"]
    assert codes(box.server, f"{temporary}/link") == {"outside_workspace"}
    box.server.new_session()
    assert not call("read_file", path=f"{temporary}/log")["ok"]


def test_a_package_cache_is_read_with_what_commands_added_to_it(make_box, home):
    write(home / "go/pkg/mod/old/a.go", "needle\n")
    box = make_box("bubblewrap")
    assert box.server.call("read_file", path="~/go/pkg/mod/old/a.go")["content"] == "needle\n"
    box.output("echo needle > ~/go/pkg/mod/new.go")
    found = box.server.call("search", pattern="needle", path="~/go/pkg/mod", output="files")
    assert found["files"] == [f"{home}/go/pkg/mod/new.go", f"{home}/go/pkg/mod/old/a.go"]


def test_a_wide_grant_shows_neither_locksteps_state_nor_the_servers_process(make_box, state, home):
    write(home / "notes", "needle\n")
    write(state / "planted", "needle\n")
    server = make_box("bubblewrap").start(read=["/", str(home)])
    assert server.call("search", pattern="^needle$", path="~/", output="files")["files"] == [
        str(home / "notes")]
    assert codes(server, state / "planted") == {"sensitive_path"}
    assert codes(server, "/proc/self/status") == {"outside_workspace"}
