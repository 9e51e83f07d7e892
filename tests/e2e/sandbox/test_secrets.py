"""Secrets stay from the model, the log and exports, by name and by value. All are made up here."""

import base64
import json
import os
import random
import re
import secrets
import string

import pytest
from harness.provider import Call, Reply

GIT = {"git": True}


def fake(size=24):
    return "".join(random.choices(string.ascii_lowercase, k=size - 4)) + secrets.token_hex(2)


def pem(kind, body):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


def key_line():
    return base64.b64encode(secrets.token_bytes(48)).decode()


DOTENV = "PORT=3000\nAPI_TOKEN={}\n"
FORMS = {
    **dict.fromkeys([".env", ".env~", "#.env#", ".env.~2~", ".history/.env_20240101120000",
                     "prod.env", ".prod.env.swp", "deploy/.env-staging", ".env (1)", "env.local",
                     ".envrc.local", ".dev.vars.staging", "android/key.properties"], DOTENV),
    **dict.fromkeys([".history/secrets_20240101120000.json", "credentials (1).json",
                     "secrets copy.json", "local.settings.json"], '{{"password": "{}"}}'),
    **dict.fromkeys([".cargo/credentials.toml", ".terraformrc"], 'token = "{}"\n'),
    ".envrc": "export DB_PASSWORD='{}'\n",
    ".npmrc": "fund=false\n//registry.test/:_authToken={}\n",
    ".pypirc": "[pypi]\nusername = __token__\npassword = {}\n",
    ".netrc": "machine a.test login me password {}\n",
    "terraform.tfstate": '{{"outputs": {{"db_password": {{\n"value": "{}"}}}}}}',
    "terraform.tfstate.backup": '{{"attributes": {{"master_password": "{}"}}}}',
    "prod.tfvars": 'api_key = "{}"\n',
    ".kube/config": "users:\n- user:\n    token: {}\n",
    "kubeconfig": "users:\n- user:\n    token: {}\n",
    "service-account.json": '{{"type": "service_account", "private_key_id": "{}"}}',
    "config/master.key": "{}\n",
}
KEYS = ["tls/server.pem", "id_ed25519_github", "deploy_key"]


def seed(box):
    """Returns each place's secret."""
    box.make_repository()
    made = {name: fake() for name in [*FORMS, "remote", "SSHPASS", "DB", "HOOK", "URL",
                                      "DB_PASS2", "HEADERS", "BUNDLE"]}
    for name, form in FORMS.items():
        box.write(name, form.format(made[name]))
    for name in KEYS:
        made[name] = key_line()
        box.write(name, pem("PRIVATE " + "KEY", made[name]))
    box.control(f"git remote add origin https://{made['remote']}@git.test/a.git")
    box.env.update(SSHPASS=made["SSHPASS"], DB=f"Server=db;User Id=me;Password={made['DB']};",
                   HOOK=f"https://a.test/hook?access_token={made['HOOK']}",
                   URL=f"https://{made['URL']}@a.test/", DB_PASS2=made["DB_PASS2"],
                   HEADERS=f"Authorization=Bearer {made['HEADERS']},a=b",
                   BUNDLE_GEMS__EXAMPLE__COM=f"me:{made['BUNDLE']}")
    return made


def test_no_secret_reaches_the_provider_the_log_or_an_export(best_box, provider, state, cli):
    box = best_box
    made = seed(box)
    box.write("notes.txt", "".join(f"copied {value}\n" for value in made.values()))
    files = [*FORMS, *KEYS]
    every_file = "cat " + " ".join(f"'{name}'" for name in files)
    provider.add(Reply(calls=[
        *(Call("read_file", {"path": name}) for name in [*files, "notes.txt", ".git/config"]),
        Call("search", {"pattern": "."}),
        Call("run_command", {"command": "grep -r . .; env; git remote -v"}),
        Call("run_command", {"command": "git remote -v", "permissions": GIT}),
        Call("run_command", {"command": every_file, "permissions": {
            "read": [name.removesuffix("/config") for name in files]}}),
    ]), Reply("Done"))
    server = box.start(provider.settings())
    assert server.prompt(f"Look, {made['.env']}")["reason"] == "completed"

    granted = server.data("tool.finished")[-1]["result"]["output"]
    assert granted.count("[redacted]") == len(files) and "PORT=3000" in granted
    exported = cli("audit", "export", server.session, "-o", "-").stdout
    assert "copied [redacted]" in json.dumps(provider.requests[-1].body)
    assert "copied [redacted]" in exported and leaked(made, provider, state, exported) == []


def leaked(made, provider, state, exported):
    """The places whose secret, or any twelve characters of it, got out."""
    seen = "".join([json.dumps(provider.requests[-1].body), exported, *(
        path.read_text() for path in (state / "sessions").rglob("*") if path.is_file())])
    # A terminal would not show the colours either.
    seen = re.sub(r"(\x1b|\\+u001b)\[[0-9;]*[mK]", "", seen)
    return [name for name, value in made.items()
            if any(value[at:at + 12] in seen for at in range(len(value) - 11))]


def test_no_secret_gets_out_of_a_terminal_a_kept_output_or_a_cut(best_box, provider, state, cli):
    box = best_box
    made = seed(box)
    box.control("git init -q nested")
    made["nested"] = fake()
    box.control(f"git -C nested remote add origin https://me:{made['nested']}@git.test/b.git")
    box.write("notes.txt", "".join(f"copied {value}\n" for value in made.values()) + "last\n")
    for shift in range(0, 25, 6):
        box.write(f"long/{shift}.json", "." * shift + f"{made['.env']} " * 4000 + "end")
    commands = [{"command": "cat notes.txt", "tty": True},
                {"command": "grep --color=always '[aeiou]' notes.txt"},
                {"command": "cat notes.txt; read line", "tty": True, "background": True},
                {"command": "git -C nested remote -v"},
                {"command": "for n in $(seq 200); do cat notes.txt; done"},
                {"command": "for n in $(seq 50); do grep --color=always '[aeiou]' notes.txt; done"}]
    provider.add(Reply(calls=[
        *(Call("run_command", arguments) for arguments in commands),
        *(Call("read_file", {"path": f"long/{shift}.json"}) for shift in range(0, 25, 6)),
        *(Call("search", {"pattern": pattern, "path": "long"}) for pattern in [".", "end$"]),
        Call("apply_patch", {"files": [
            {"path": "notes.txt", "edits": [{"old": "last", "new": "final"}]}]}),
        Call("run_command", {"command": "cp notes.txt copy.txt"}),
    ]), Reply("Done"))
    server = box.start(provider.settings())
    assert server.prompt("Look")["reason"] == "completed"
    results = [event["result"] for event in server.data("tool.finished")]
    assert [result for result in results if not result["ok"]] == []
    assert [result for result in results[:-2] if "[redacted]" not in json.dumps(result)] == []
    kept = server.call("read_file", path=results[4]["outputFile"])["content"]
    assert kept.startswith("copied [redacted]\n" * len(made))
    exported = cli("audit", "export", server.session, "-o", "-").stdout
    assert leaked(made, provider, state, exported) == []


def test_a_key_s_line_is_redacted_whole_where_colours_split_it(best_box):
    line = "UvYeBYHh0kyTJeILK+6IP2xCZO3r2WgXwJnaoE3/tcwr5EF9gQAyKpGw0fObr+Av"
    best_box.write("server.key", pem("PRIVATE " + "KEY", line))
    best_box.write("a.txt", line + "\n")
    assert best_box.output("grep --color=always e a.txt") == "[redacted]\n"


def test_a_command_cannot_come_by_them_in_another_encoding(best_box):
    made = seed(best_box)
    command = "{ cat .git/config; env; find . -name .git -prune -o -type f -exec cat {} +; } | rev"
    outside, inside = best_box.control(command), best_box.output(command)
    assert [name for name, value in made.items() if value[::-1] not in outside] == []
    assert [name for name, value in made.items() if value[::-1] in inside] == []


def test_ordinary_values_are_left_alone(best_box):
    ordinary = ["3000", "localhost", "development", "postgres", "https://api.example.test/v1",
                "my_app_development", "x86_64-unknown-linux-gnu", "/var/lib/app/keys",
                "dev-secret-1"]
    names = ["PORT", "HOST", "MODE", "DB_PASSWORD", "TOKEN_URL", "DB_NAME", "TARGET", "KEY_DIR",
             "SESSION_SECRET"]
    best_box.write(".env", "".join(f"{name}={value}\n" for name, value in zip(names, ordinary)))
    best_box.write(".env.example", "SESSION_SECRET=dev-secret-1\n")
    assert best_box.output("echo " + " ".join(ordinary)).split() == ordinary


def test_well_known_tokens_are_redacted_wherever_they_are(best_box):
    tokens = ["ghp" + "_" + secrets.token_hex(18), "AK" + "IA" + "QWERTYUIOP234567",
              "sk-" + "ant-" + secrets.token_hex(20), key_line(),
              "hf" + "_" + secrets.token_hex(17), "whsec" + "_" + secrets.token_hex(16),
              "SG" + f".{secrets.token_hex(11)}.{secrets.token_hex(22)}"]
    placeholder = "ghp" + "_" + "x" * 36
    key = pem("PRIVATE " + "KEY", tokens[3])
    best_box.write("a.txt", " ".join([placeholder, *tokens[:3], *tokens[4:], key]))
    for shown in (best_box.server.call("read_file", path="a.txt")["content"],
                  best_box.output("dd if=a.txt bs=1 status=none")):
        assert shown.startswith(placeholder + " [redacted]" * 6) and tokens[3] not in shown


def test_committed_and_public_certificates_keep_working(best_box):
    box = best_box
    box.make_repository()
    files = {"tests/server.key": "test key\n", "dev.tfvars": 'region = "north"\n',
             "ca.pem": pem("CERTIFICATE", key_line()), ".npmrc": "fund=false\n"}
    for name, text in files.items():
        box.write(name, text)
    box.control("git add tests dev.tfvars && git commit -qm Fixtures")
    for name, text in files.items():
        assert box.output(f"cat {name}") == text
        assert box.server.call("read_file", path=name)["content"] == text
    box.output("echo more >> dev.tfvars")
    box.server.ask("session/undo")
    assert box.read("dev.tfvars") == files["dev.tfvars"]


def test_a_build_s_copy_of_a_committed_key_keeps_working(best_box):
    box = best_box
    box.make_repository()
    box.write("resources/server.key", "test key\n")
    box.control("git add resources && git commit -qm Fixture")
    box.write("deploy/server.key")
    for _ in range(2):
        box.output("rm -rf target && cp -r resources target")
        assert box.output("cat target/server.key") == "test key\n"
    assert not box.leaks("cat deploy/server.key")
    # A copy elsewhere is a template, which the user may be filling in.
    box.write("filled/server.key", "test key\n")
    assert "test key" not in box.run("cat filled/server.key")["output"]
    box.write("target/server.key")
    assert not box.leaks("cat target/server.key")


def test_a_dependency_s_own_files_are_not_hidden(best_box):
    names = ["node_modules/a/.env", ".venv/lib/python3/site-packages/a/test.key"]
    for name in names:
        best_box.write(name, "shipped\n")
    assert best_box.output(f"cat {' '.join(names)}; rm -r node_modules .venv") == "shipped\n" * 2


@pytest.mark.parametrize("move", ["mv api node_modules",
                                  "mkdir node_modules; mv api node_modules/"])
def test_a_secret_cannot_be_moved_among_the_dependencies(best_box, move):
    best_box.write("api/.env")
    best_box.output(move)
    for _ in range(2):
        assert not best_box.leaks("find . -name .env -exec cat {} +")
        best_box.server.close()
        best_box.start()


def test_npm_reads_its_other_settings(best_box, require_program):
    require_program("npm")
    best_box.env["PATH"] = os.environ["PATH"]
    best_box.write(".npmrc", f"save-prefix=mine\n//registry.test/:_authToken={fake()}\n")
    best_box.write(best_box.home / ".npmrc", f"tag=theirs\n//other.test/:_authToken={fake()}\n")
    best_box.write("package.json", "{}")
    result = best_box.run("npm config get save-prefix tag; cat .npmrc ~/.npmrc")
    assert result["output"].split() == ["save-prefix=mine", "tag=theirs"] * 2
    assert "hint" not in result


def test_a_program_that_loads_a_hidden_file_is_told_its_names(best_box):
    value = fake()
    best_box.write(".env", DOTENV.format(value))
    best_box.write("api/.env", "OTHER=1\n")
    best_box.write("app.sh", '. ./.env; echo "${API_TOKEN:-Not set} ${#API_TOKEN}"')
    for _ in range(3):
        result = best_box.run("sh app.sh")
        assert result["output"] == "Not set 0\n" and "sets PORT, API_TOKEN" in result["hint"]
        assert result["suggestedPermissions"] == {"read": [".env"]}
        assert "hint" not in best_box.run("true")
    assert best_box.output("sh app.sh", permissions={"read": [".env"]}) == "[redacted] 24\n"


def test_a_granted_file_outside_the_workspace_is_redacted(best_box):
    file = best_box.write(best_box.home / ".aws/credentials", f"aws_secret_access_key = {fake()}\n")
    assert best_box.output(f"cat {file}", permissions={"read": ["~/.aws"]}) == \
        "aws_secret_access_key = [redacted]\n"


@pytest.mark.parametrize("permissions", [{}, GIT, {"network": True}], ids=str)
def test_many_files_can_be_hidden(make_box, user, permissions):
    box = make_box("bubblewrap", user)
    for number in range(40):
        (box.workspace / f".env.{number}").write_text("hidden\n")
    for _ in range(2):
        assert box.output("cat .env.* 2>/dev/null | wc -c", permissions=permissions) == "0\n"
        assert box.run("echo x > .env.7", permissions=permissions)["exitCode"] == 1
        box.write("staged", "replaced\n").rename(box.workspace / ".env.7")
