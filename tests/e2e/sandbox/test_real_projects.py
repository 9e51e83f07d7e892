"""Projects as people have them, under bubblewrap as an ordinary user. Nothing here asks a question
or leaves the machine. `./dev test-tools` adds the programs that CI does not install."""

import functools
import io
import json
import os
import sys
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sandbox_box import SECRET

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
more_tools = pytest.mark.skipif(not os.environ.get("LOCKSTEP_TEST_TOOLS"),
                                reason="LOCKSTEP_TEST_TOOLS is not set")
GIT = {"git": True}


@pytest.fixture
def project(make_box, require_program):
    def prepare(programs, files):
        box = make_box("bubblewrap", "ordinary")
        for program in programs:
            box.env["PATH"] += ":" + os.path.dirname(require_program(program))
        for name, text in files.items():
            box.write(name, text)
        return box
    return prepare


def pack(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


DEPENDENCY = {"package.json": '{"name": "b", "version": "1.0.0"}', ".env": "SHIPPED=1\n",
              "index.js": "module.exports = 'hello'"}
DEPENDENT = {"package.json": json.dumps({"dependencies": {"b": "file:b.tgz"}})}


def test_npm_ci_where_a_dependency_ships_a_dotenv(project):
    box = project(["npm"], DEPENDENT)
    pack(box.workspace / "b.tgz", DEPENDENCY)
    box.control("npm install --offline --no-audit")
    assert box.output("npm ci -s --offline --no-audit && cat node_modules/b/.env") == "SHIPPED=1\n"


@pytest.fixture
def monorepo(project):
    box = project(["git", "node"], {
        ".gitignore": "node_modules\n", "packages/lib/index.js": "module.exports = 'one'",
        "packages/web/a.js": "console.log(require('lib'))", "packages/api/.env": SECRET,
        ".vscode/tasks.json": "{}"})
    box.make_repository()
    box.control("git add .gitignore packages/lib packages/web .vscode && git commit -qm Packages &&"
                "mkdir node_modules && ln -s ../packages/lib node_modules/lib")
    box.workspace /= "packages/web"
    return box


def test_a_package_of_a_monorepo_reads_the_rest_but_not_its_secrets(monorepo):
    assert monorepo.output("node a.js; git status --short") == "one\n"
    assert not monorepo.leaks("cat ../api/.env") and not monorepo.changes("../lib/index.js")
    assert monorepo.asked() == []


def test_npm_runs_the_script_of_one_of_its_workspaces(project):
    box = project(["git", "npm"], {
        ".npmrc": "update-notifier=false\n", "package.json": '{"workspaces": ["packages/*"]}',
        "packages/lib/package.json": '{"name": "lib", "version": "1.0.0", "bin": "say.sh"}',
        "packages/lib/say.sh": "#!/bin/sh\necho hello\n",
        "packages/web/package.json": '{"name": "web", "scripts": {"test": "lib"}}'})
    box.make_repository()
    box.control("npm install --offline --no-audit")
    box.workspace /= "packages/web"
    result = box.run("npm test -s")
    assert result["output"] == "hello\n" and "hint" not in result and box.asked() == []


def test_git_in_a_monorepo_works_whole(monorepo):
    box = monorepo
    box.write("../lib/index.js", "module.exports = 'two'")
    assert box.output("git stash -q && node a.js && git stash pop -q && node a.js",
                      permissions=GIT) == "one\ntwo\n"
    assert box.asked()[0]["permissions"] == {"git": True, "write": [str(box.workspace.parents[1])]}
    assert not box.changes("../../.vscode/tasks.json", permissions=GIT)
    assert not box.leaks("cat ../api/.env", permissions=GIT)


def test_an_environment_whose_interpreter_a_tool_downloaded(project):
    box = project([], {})
    python = box.write(box.home / ".local/share/uv/python/cpython-3/bin/python3",
                       "#!/bin/sh\necho ran\n", 0o755)
    private = box.write(box.home / ".local/share/uv/credentials/credentials.toml")
    box.control(f"mkdir -p .venv/bin && ln -s {python} .venv/bin/python")
    assert box.output(".venv/bin/python") == "ran\n" and not box.leaks(f"cat {private}")


def test_a_package_cache_is_used_and_left_unchanged(project):
    box = project([], {})
    cache = box.write(box.home / ".cargo/registry/cache/a.crate", "theirs\n").parents[1]
    credentials = box.write(box.home / ".cargo/credentials.toml")
    before = snapshot(cache)
    box.output("cd ~/.cargo/registry/cache && echo ours >> a.crate && echo new > b.crate")
    box.server.close()
    box.start()
    assert box.output("cat ~/.cargo/registry/cache/*") == "theirs\nours\nnew\n"
    box.server.new_session()
    assert box.output("head -1 ~/.cargo/registry/cache/a.crate") == "theirs\n"
    assert snapshot(cache) == before and not box.leaks(f"cat {credentials}")


def test_go_modules_that_the_user_has_downloaded(project):
    box = project(["go"], {"go.mod": "module a\ngo 1.16\nrequire b.test/b v1.0.0\n",
                           "a.go": 'package main\nimport _ "b.test/b"\nfunc main() {}\n'})
    module = box.write(box.scratch / "proxy/b.test/b/@v/v1.0.0.mod", "module b.test/b\n")
    box.write(module.with_suffix(".info"), '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(module.with_suffix(".zip"), "w") as archive:
        archive.writestr("b.test/b@v1.0.0/go.mod", "module b.test/b\n")
        archive.writestr("b.test/b@v1.0.0/b.go", "package b\n")
    box.control(f"GOFLAGS=-mod=mod GOSUMDB=off GOPROXY=file://{box.scratch}/proxy go mod tidy")
    before = snapshot(box.home / "go")
    assert "b.test/b\n" in box.output("GOPROXY=off go list -deps")
    assert snapshot(box.home / "go") == before


def test_git_status_with_a_filter_from_the_user_s_settings(project):
    box = project(["git"], {".gitattributes": "*.md filter=my.caps\n", "a.md": "small\n"})
    box.make_repository()
    box.control("git config --global filter.my.caps.clean 'tr a-z A-Z' &&"
                "git add -A && git commit -qm Filtered")
    assert box.output("touch a.md; git status --short") == ""


POM = "<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>{}</project>"


@more_tools
@pytest.mark.parametrize("source", ["granted host", "user's cache"])
def test_maven(project, source):
    box = project(["mvn"], {})
    name = "<groupId>t</groupId><artifactId>parent</artifactId><version>1</version>"
    box.write(box.scratch / "site/t/parent/1/parent-1.pom", POM.format(name))
    # Java takes the home folder from the user's account, and not from HOME.
    box.env["MAVEN_OPTS"] = f"-Duser.home={box.home}"
    files = functools.partial(SimpleHTTPRequestHandler, directory=box.scratch / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{site.server_port}"
        box.write("pom.xml", POM.format(
            f"<parent>{name}</parent><artifactId>a</artifactId><repositories><repository>"
            f"<id>central</id><url>http://{host}</url></repository></repositories>"))
        if source == "user's cache":
            box.control("mvn -B validate")
        before = snapshot(box.home / ".m2")
        hosts = [host] if source == "granted host" else []
        output = box.output("mvn -B validate", permissions={"network": hosts})
        site.shutdown()
    assert ("Downloaded from central" in output) == bool(hosts)
    assert snapshot(box.home / ".m2") == before


@more_tools
def test_git_status_with_a_touched_lfs_file(project):
    box = project(["git-lfs"], {"big.bin": "large\n"})
    box.make_repository()
    box.control("git lfs install && git lfs track '*.bin' && git add -A && git commit -qm Large")
    result = box.run("touch big.bin; git status --short && echo more >> big.bin && git diff --stat")
    assert result["exitCode"] == 0
    assert result["output"].startswith(" big.bin") and "hint" not in result


@more_tools
def test_uv_with_the_user_s_cache(project):
    box = project(["uv"], {})
    with zipfile.ZipFile(box.workspace / "b-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("b.py", "print('hello')")
        wheel.writestr("b-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: b\nVersion: 1.0\n")
        wheel.writestr("b-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("b-1.0.dist-info/RECORD", "")
    install = "uv venv -q --offline && uv pip install -q --offline ./b-*.whl"
    box.control(install + " && rm -r .venv")
    before = snapshot(box.home / ".cache/uv")
    assert box.output(install + " && .venv/bin/python -m b").endswith("hello\n")
    assert snapshot(box.home / ".cache/uv") == before


@more_tools
def test_pnpm_with_the_user_s_store(project):
    box = project(["pnpm"], {**DEPENDENT, ".npmrc": "update-notifier=false\n"})
    pack(box.workspace / "b.tgz", DEPENDENCY)
    box.control("pnpm install --offline && rm -r node_modules")
    before = snapshot(box.home / ".local/share/pnpm/store")
    assert box.output("pnpm install --offline && node -p 'require(\"b\")'").endswith("hello\n")
    assert snapshot(box.home / ".local/share/pnpm/store") == before


@more_tools
def test_headless_chromium(project):
    box = project(["chromium"], {"a.html": "<script>document.write(6 * 7)</script>"})
    result = box.run("chromium --headless --no-sandbox --disable-background-networking "
                     "--host-resolver-rules='MAP * ~NOTFOUND' --dump-dom file://$PWD/a.html")
    assert "42" in result["output"] and "hint" not in result
