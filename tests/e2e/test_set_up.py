"""From no model to a working one, without editing JSON."""

import json
import stat

import pytest
from harness.provider import ScriptedProvider
from harness.rpc import RpcError

KEY = "fake-key-0123456789abcdef"


def typed(*lines):
    return "".join(line + "\n" for line in lines)


@pytest.fixture
def running(provider, no_local_servers):
    """Settings under `providers` by which Ollama is running, and no other server."""
    return {**no_local_servers, "ollama": {"baseUrl": provider.url}}


def test_a_running_server_and_a_key_in_the_environment_come_first(
        cli, configure, env, provider, running):
    configure({"providers": running})
    env["XAI_API_KEY"] = KEY
    provider.add("Hello.")
    assert "lockstep login" in cli("run", "Hi").stderr
    done = cli("login", input=typed("", ""))
    first, second, third = done.stdout.splitlines()[1:4]
    assert "ollama" in first and "running at 127.0.0.1" in first
    assert "xai" in second and "XAI_API_KEY" in second and "needs a key" in third
    assert KEY not in done.stdout
    assert "Hello." in cli("run", "Hi").stdout


def test_another_address_with_a_wrong_key_and_then_the_right_one(cli, configure, no_local_servers):
    file = configure({"providers": no_local_servers})
    with ScriptedProvider(["Hello."], key=KEY) as own:
        done = cli("login", input=typed(
            "another", "example.com", f"http://me:{KEY}@example.com", own.url + "/chat/completions",
            "1", "My Name", "openai", "work", "fake-wrong-0123456789", "another key", KEY, "1"))
        for problem in ("starts with https://", "Leave the key out", "only a to z", "already a",
                        "401"):
            assert problem in done.stdout
        assert json.loads(file.read_text())["providers"]["work"] == {
            "api": "openai-chat", "baseUrl": own.url}
        assert KEY not in file.read_text() + done.stdout
        assert "Hello." in cli("run", "Hi").stdout


def test_an_address_is_taken_at_once_completed_and_corrected(cli, configure, provider,
                                                             no_local_servers):
    file = configure({"providers": no_local_servers})
    origin = provider.url.removesuffix("/v1")
    provider.pages.update(dict.fromkeys(("/models", "/no/models", "/no/v1/models"), {}))
    done = cli("login", input=typed(origin + "/no", "1", "", "",
                                    "another address", origin, "1", "", "", "1"))
    assert "now custom/model," in done.stdout
    assert json.loads(file.read_text())["providers"]["custom"]["baseUrl"] == provider.url


def test_a_file_of_only_comments_is_kept_but_an_open_comment_is_an_error(
        serve, cli, configure, running):
    file = configure(b'/* {"mode": "plan"}')
    assert "not valid JSON" in cli("run", "Hi").stderr
    configure(b'// {"mode": "plan"}')
    server = serve({"providers": running})
    for step in ({}, {"answer": "ollama"}, {"answer": "model"}):
        server.request("setup/next", step)
    assert file.read_text() == '// {"mode": "plan"}\n{\n  "model": "ollama/model"\n}\n'


def test_a_key_never_follows_its_name_to_a_new_address(cli, configure, provider, no_local_servers):
    configure({"providers": {**no_local_servers, "custom": {"baseUrl": provider.url}}})
    cli("login", "custom", input=KEY)
    configure({"providers": no_local_servers})
    cli("login", input=typed("another", provider.url, "1", "", "", "1"))
    provider.add("Hello.")
    assert "Hello." in cli("run", "Hi").stdout
    assert KEY not in str(provider.requests[0].headers)


@pytest.mark.parametrize("before, after", [
    ('{\n  // Mine: "model": "x"\n  REST\n}\n',
     '{\n  "model": "ollama/model",\n  // Mine: "model": "x"\n  REST\n}\n'),
    ('\ufeff{\r\n\tREST,\r\n}', '\ufeff{\r\n\t"model": "ollama/model",\r\n\tREST,\r\n}'),
    ('{REST, "model" /* } */ : "a/b\\"" // old\n}',
     '{REST, "model" /* } */ : "ollama/model" // old\n}'),
])
def test_the_rest_of_the_settings_stays_byte_for_byte(cli, configure, home, running, before, after):
    rest = '"providers": ' + json.dumps(running)
    link = configure(before.replace("REST", rest).encode())
    real = link.rename(home / "dotfile.json")
    real.chmod(0o644)
    link.symlink_to(real)
    assert cli("login", input=typed("", "")).returncode == 0
    assert real.read_bytes() == after.replace("REST", rest).encode()
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o644


def test_nothing_is_written_if_the_input_ends_or_the_settings_are_broken(cli, configure, running):
    for settings, cause in [({"providers": running}, "input ended"), (b'{"model": ', "valid JSON")]:
        file = configure(settings)
        before = file.read_bytes()
        done = cli("login", input=typed(""))
        assert done.returncode == 1 and cause in done.stderr and file.read_bytes() == before


def test_a_model_for_embeddings_is_not_the_default(cli, configure, provider, running):
    provider.models = ["nomic-embed-text", "coder"]
    configure({"providers": running})
    assert "now ollama/coder," in cli("login", input=typed("", "")).stdout


def test_a_long_list_is_narrowed_by_name(cli, configure, provider, running):
    provider.models = [f"coder-{number}" for number in range(300)]
    configure({"providers": running})
    done = cli("login", input=typed("", "nothing", "der-27", "coder-273"))
    assert "more; type part" in done.stdout and "now ollama/coder-273," in done.stdout


def test_an_editor_is_asked_the_same_and_a_settings_file_is_made(serve, cli, env, running):
    server = serve({"providers": running})
    with pytest.raises(RpcError, match="No question is open"):
        server.request("setup/next", {"answer": "ollama"})
    assert server.request("setup/next", {})["options"][0]["value"] == "ollama"
    assert "not one of" in server.request("setup/next", {"answer": "nobody"})["hint"]
    assert server.request("setup/next", {"answer": "ollama"})["options"][0]["value"] == "model"
    assert server.request("setup/next", {"answer": "model"})["model"] == "ollama/model"
    with open(env["XDG_CONFIG_HOME"] + "/lockstep/config.json") as file:
        assert json.load(file) == {"model": "ollama/model"}
