"""Azure, Bedrock and Vertex AI: their addresses and credentials, directly and by the key proxy."""

import json
import subprocess

import pytest
from harness.provider import AwsKey, Call, Reply, ScriptedProvider
from harness.rpc import TIMEOUT

FIRST = AwsKey("AKIAFAKEFIRST", "fake/first+secret", "eu-west-1", "fake-first-token")
SECOND = AwsKey("AKIAFAKESECOND", "fake/second+secret", "eu-west-1", "fake-second-token")


@pytest.fixture(params=["direct", "proxy"])
def start(request, binary, env, workspace, configure, serve):
    """With a proxy, `secrets` are in its environment alone."""
    proxies = []

    def start_server(model, entry, **secrets):
        configure({"model": model, "providers": {model.partition("/")[0]: entry},
                   "keyProxy": request.param == "proxy"})
        if request.param == "direct":
            env.update(secrets)
        else:
            proxies.append(subprocess.Popen([binary, "proxy"], env={**env, **secrets},
                                            cwd=workspace, stdout=subprocess.PIPE, text=True))
            assert proxies[0].stdout.readline().startswith("Listening at ")
        return serve()

    yield start_server
    for proxy in proxies:
        proxy.terminate()
        proxy.communicate(timeout=TIMEOUT)


def origin(provider):
    return provider.url.removesuffix("/v1")


def complete(server, text="Go."):
    finished = server.prompt(text)
    assert finished["reason"] == "completed", finished


def test_azure_needs_only_its_endpoint_and_key(start, env):
    with ScriptedProvider(["Hi."], key="fake-azure-key") as provider:
        env["AZURE_OPENAI_ENDPOINT"] = origin(provider) + "/"
        complete(start("azure/my-deployment", {}, AZURE_OPENAI_API_KEY=provider.key))
        assert provider.requests[0].path == "/openai/v1/responses"


@pytest.mark.parametrize("model, path", [("anthropic.claude-opus-4-8", "/anthropic/v1/messages"),
                                         ("openai.gpt-5.5", "/openai/v1/responses")])
def test_bedrock_requests_are_signed_and_hold_no_secret(start, model, path):
    with ScriptedProvider([Call("list_files"), "Hi."], key=FIRST) as provider:
        server = start(f"bedrock/{model}", {"baseUrl": origin(provider), "region": FIRST.region},
                       AWS_ACCESS_KEY_ID=FIRST.id, AWS_SECRET_ACCESS_KEY=FIRST.secret,
                       AWS_SESSION_TOKEN=FIRST.token)
        # libcurl treats a body of over a megabyte differently.
        complete(server, f"{'word ' * 220_000} {FIRST.secret} {FIRST.token}")
        assert [request.path for request in provider.requests] == [path] * 2
        assert provider.requests[0].prompt.endswith("[redacted] [redacted]")


@pytest.mark.parametrize("model, pasted, path", [
    ("azure/m", "/openai/deployments/m/chat/completions?api-version=1", None),
    ("azure/m", "/openai/responses?api-version=1", None),
    ("azure/m", "/anthropic/v1/messages", None),
    ("azure/m", "/openai/", "/openai/v1/responses"),
    ("azure/m", "/anthropic", "/anthropic/v1/messages"),
    ("azure/claude-sonnet-4-6", "", "/anthropic/v1/messages"),
    ("bedrock/qwen.qwen3-coder", "", "/v1/chat/completions"),
    ("work/m", "/v1/responses/", "/v1/responses"),
    ("work/m", "", "/chat/completions"),
    ("lmstudio/m", "", "/v1/chat/completions")])
def test_an_address_works_as_it_was_pasted(serve, provider, model, pasted, path):
    provider.add("Hi.")
    entry = {"baseUrl": origin(provider) + pasted}
    complete(serve({"model": model, "providers": {model.partition("/")[0]: entry}}))
    assert provider.requests[0].path == (path or pasted)


def test_vertex_adds_geminis_publisher(serve, provider):
    provider.add("Hi.")
    complete(serve({"model": "vertex/gemini-2.5-pro",
                    "providers": {"vertex": {"baseUrl": provider.url, "project": "p"}}}))
    assert provider.requests[0].path.endswith("/endpoints/openapi/chat/completions")
    assert provider.requests[0].body["model"] == "google/gemini-2.5-pro"


@pytest.mark.parametrize("printed", [
    '{\n  "accessToken": "fake-entra-token",\n  "tokenType": "Bearer"\n}\n',
    '{"access_token":"fake-entra-token"}', '"fake-entra-token"\r\n', "\ufefffake-entra-token"])
def test_a_token_is_found_in_what_a_clouds_own_program_prints(serve, home, printed):
    (home / "vault").write_text(printed)
    with ScriptedProvider(["Hi."], key="fake-entra-token") as provider:
        complete(serve(provider.settings(apiKeyCommand="cat ~/vault")), f"It is {provider.key}")
        assert provider.requests[0].prompt == "It is [redacted]"


def test_a_bedrock_api_key_is_a_bearer_token(start):
    with ScriptedProvider(["Hi."], key="fake-bedrock-key") as provider:
        complete(start("bedrock/anthropic.m", {"baseUrl": origin(provider)},
                       AWS_BEARER_TOKEN_BEDROCK=provider.key))
        assert "x-api-key" not in provider.requests[0].headers


def test_aws_credentials_from_a_command_are_renewed_when_they_expire(start, home, provider):
    server = start("work/m", {"baseUrl": provider.url, "auth": "sigv4", "region": FIRST.region,
                              "apiKeyCommand": "echo >> ~/runs; cat ~/vault"})
    for key in (FIRST, FIRST, SECOND):
        provider.key = key
        (home / "vault").write_text(json.dumps({
            "Version": 1, "AccessKeyId": key.id, "SecretAccessKey": key.secret,
            "SessionToken": key.token}, indent=2))
        provider.add("Hi.")
        complete(server, f"It is {key.secret}")
        assert provider.requests[-1].prompt == "It is [redacted]"
    assert (home / "runs").read_text() == "\n\n"


@pytest.mark.parametrize("model, path", [
    ("claude-haiku-4-5@20251001",
     "/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"),
    ("google/gemini-2.5-pro", "/endpoints/openapi/chat/completions")])
def test_vertex_takes_a_token_that_expires(start, home, provider, model, path):
    server = start(f"vertex/{model}", {"baseUrl": provider.url, "project": "my-project",
                                       "region": "us-east5", "apiKeyCommand": "cat ~/vault"})
    for provider.key in ("fake-first-token", "fake-second-token"):
        (home / "vault").write_text(provider.key)
        provider.add(Reply(calls=[Call("list_files")], reasoning="Plan."), "Done.")
        complete(server)
        request = provider.requests[-1]
        assert request.path == "/v1/projects/my-project/locations/us-east5" + path
        assert request.headers["authorization"] == f"Bearer {provider.key}"


def test_a_local_servers_window_is_found_through_the_proxy_too(start, provider):
    provider.pages["/props"] = {"default_generation_settings": {"n_ctx": 20_000}}
    provider.add("Hi.")
    server = start("llamacpp/model", {"baseUrl": provider.url})
    complete(server)
    assert server.data("model.usage")[0]["contextWindow"] == 20_000


@pytest.mark.parametrize("api, auth, header", [("anthropic", "bearer", "authorization"),
                                               ("openai-chat", "x-api-key", "x-api-key")])
def test_auth_chooses_the_header(serve, env, api, auth, header):
    env["MY_KEY"] = "fake-gateway-key"
    with ScriptedProvider(["Hi."], api=api, key=env["MY_KEY"]) as provider:
        complete(serve(provider.settings(apiKeyEnv="MY_KEY", auth=auth)))
        assert {"authorization", "x-api-key"} & set(provider.requests[0].headers) == {header}


@pytest.mark.parametrize("name, entry, advice", [
    ("azure", {}, "AZURE_OPENAI_ENDPOINT"),
    ("bedrock", {}, "providers.bedrock.region"),
    ("bedrock", {"region": "us-east-1"}, "aws configure export-credentials"),
    ("vertex", {}, "providers.vertex.project"),
    ("vertex", {"project": "p"}, "gcloud auth print-access-token"),
])
def test_what_a_cloud_lacks_is_named_before_any_request(serve, name, entry, advice):
    server = serve({"providers": {name: entry}})
    with pytest.raises(Exception, match=advice):
        server.new_session(model=f"{name}/m")
