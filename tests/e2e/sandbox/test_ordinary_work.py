"""Everyday tools, with default settings and no permissions."""

import os
import subprocess
from pathlib import Path

import pytest
from sandbox_box import python

# With LOCKSTEP_TEST_DRAFTS=all, every test here also runs in a draft.
IN_DRAFTS = {"test_git_status_diff_and_log", "test_a_test_server_on_the_loopback"}

MAIN_C = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'


@pytest.fixture
def work(own_box, require_program):
    """With the developer's real toolchains."""
    def prepare(programs, files):
        for program in programs:
            require_program(program)
        own_box.env["PATH"] = os.environ["PATH"]
        for variable, folder in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")]:
            own_box.env[variable] = os.environ.get(variable, str(Path.home() / folder))
        for name, text in files.items():
            own_box.write(name, text)
        return own_box
    return prepare


def test_cmake_and_a_cxx_compiler(work):
    box = work(["cmake", "make", "c++"], {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(a CXX)\n"
                          "add_executable(a a.cpp)\n", "a.cpp": MAIN_C})
    assert box.output("cmake -B out && cmake --build out && out/a").endswith("hello\n")


def test_make_with_a_cache_that_outlasts_the_server(work):
    box = work(["make", "cc", "ccache"], {"a.c": MAIN_C, "Makefile": "a: a.o\n"})
    box.env["CCACHE_DIR"] = str(box.home / "host-cache")
    build = "rm -f a a.o; make -s -j2 CC='ccache cc' && ./a"
    assert box.output(build) == "hello\n"
    box.server.close()
    box.start()
    assert "direct_cache_hit\t1" in box.output(build + " && ccache --print-stats")
    assert not (box.home / "host-cache").exists()


def test_cargo_with_a_local_dependency(work):
    box = work(["cargo"], {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2018"\n'
                      '[dependencies]\nb = { path = "b" }\n',
        "src/main.rs": 'fn main() { println!("{}", b::WORD); }\n',
        "b/Cargo.toml": '[package]\nname = "b"\nversion = "0.1.0"\n',
        "b/src/lib.rs": 'pub const WORD: &str = "hello";\n'})
    assert box.output("cargo run -q").endswith("hello\n")


def test_go(work):
    box = work(["go"], {"go.mod": "module a\n",
                        "a.go": 'package main\nfunc main() { println("hello") }\n'})
    assert box.output("go build && ./a && test -d $(go env GOCACHE)", timeout=600) == "hello\n"


def test_npm_with_a_local_dependency(work):
    box = work(["npm"], {
        "package.json": '{"dependencies": {"b": "file:b"}, "scripts": {"test": "node a.js"}}',
        "a.js": "console.log(require('b'))",
        "b/package.json": '{"name": "b", "version": "1.0.0"}',
        "b/index.js": "module.exports = 'hello'"})
    assert box.output("npm install --offline --no-audit && npm test -s").endswith("hello\n")


def test_a_python_venv_with_multiprocessing(work):
    box = work(["python3"], {"a.py": "import multiprocessing as m\nif __name__ == '__main__':\n"
                                     "    m.Lock()\n    with m.Pool(2) as p:\n"
                                     "        print(p.map(abs, [-1, -2]))\n"})
    box.output("python3 -m venv --without-pip .venv")
    assert box.output(". .venv/bin/activate && python a.py") == "[1, 2]\n"


def test_git_status_diff_and_log(work):
    box = work(["git"], {".env": "fake", "notes.swp": ""})
    box.make_repository()
    box.write(box.home / ".config/git/ignore", "*.swp\n")
    box.write("tracked.txt", "two\n")
    assert box.output("git status --short") == " M tracked.txt\n"
    assert "-one\n+two\n" in box.output("git diff")
    assert box.output("git log --format=%s") == "First\n"


def test_temporary_files(work):
    box = work(["zsh"], {})
    assert box.output("zsh -fc 'cat <<END\nhello\nEND'; cat <(echo there)") == "hello\nthere\n"
    made = box.output("mktemp").strip()
    box.output(f"test -f {made} && echo shown > /dev/stderr")
    if box.backend == "bubblewrap":
        box.output("touch /tmp/t /var/tmp/u")
        box.output("cat /tmp/t /var/tmp/u")


def test_a_test_server_on_the_loopback(work):
    box = work(["python3"], {"page": "hello"})
    fetch = python("import http.server as h, threading, urllib.request as u\n"
                   "s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
                   "threading.Thread(target=s.serve_forever, daemon=True).start()\n"
                   "print(u.urlopen(f'http://localhost:{s.server_port}/page').read())")
    if box.promises("sharedLoopback"):
        assert box.output(fetch).endswith("b'hello'\n")
    else:
        assert box.run(fetch)["suggestedPermissions"] == {"network": True}


def test_make_rebuilds_once_an_unsaved_change_is_discarded(work):
    box = work(["make"], {"in": "saved\n", "Makefile": "out: in\n\tcat in > out\n"})
    box.require("buffersVisible")
    subprocess.run(["touch", "-t", "202001010000", box.workspace / "in"], check=True)
    build = "make -s && cat out"
    assert box.output(build + " && touch -t 202101010000 out") == "saved\n"

    buffer = box.type_into("in", "typed\n")
    assert box.output(build + " && touch -t 202101010000 out") == "saved\ntyped\n"
    box.server.editor.close(buffer)
    assert box.output(build) == "saved\n"
