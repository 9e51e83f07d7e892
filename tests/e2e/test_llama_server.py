"""The real llama-server, with a model that is made here and only ever writes its end token.

It is too large to install for every run, so set LOCKSTEP_LLAMA_SERVER to its path.
"""

import json
import os
import re
import struct
import subprocess
import time
import urllib.request

import pytest
from harness.provider import APIS, Call, Reply
from harness.rpc import TIMEOUT

PROGRAM = os.environ.get("LOCKSTEP_LLAMA_SERVER")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="LOCKSTEP_LLAMA_SERVER is not set")

WIDTH, END, WINDOW = 32, 2, 32_768
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
TEMPLATE = """{%- if tools %}<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools>
{%- endif %}{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def encoded(value):
    """A GGUF value's type and bytes."""
    if isinstance(value, list):
        items = [encoded(item) for item in value]
        kind = 5 if isinstance(value[0], int) else items[0][0]
        return 9, struct.pack("<IQ", kind, len(items)) + b"".join(item[1] for item in items)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value)) + value.encode()
    if isinstance(value, float):
        return 6, struct.pack("<f", value)
    return 4, struct.pack("<I", value)


def model_file():
    facts = {"general.architecture": "llama", "llama.context_length": 131_072,
             "llama.embedding_length": WIDTH, "llama.block_count": 1,
             "llama.feed_forward_length": WIDTH, "llama.attention.head_count": 1,
             "llama.attention.layer_norm_rms_epsilon": 1e-5, "tokenizer.ggml.model": "llama",
             "tokenizer.ggml.tokens": TOKENS, "tokenizer.ggml.scores": [0.0] * len(TOKENS),
             "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256}
    rows = {"token_embd": [1] * len(TOKENS), "output": [i == END for i in range(len(TOKENS))],
            **{name: [1] for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")},
            **{f"blk.0.{name}": [0] * WIDTH for name in (
                "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")}}
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(rows), len(facts)), b""
    for key, value in facts.items():
        kind, content = encoded(value)
        head += encoded(key)[1] + struct.pack("<I", kind) + content
    for name, values in rows.items():
        head += encoded(f"{name}.weight")[1]
        head += struct.pack("<IQQIQ", 2, WIDTH, len(values), 0, len(data))
        data += b"".join(struct.pack("<f", value) * WIDTH for value in values)
    return head + b"\0" * (-len(head) % 32) + data


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    (folder / "model.gguf").write_bytes(model_file())
    (folder / "template").write_text(TEMPLATE)
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [PROGRAM, "-m", "model.gguf", "--jinja", "--chat-template-file", "template", "-t", "1",
             "--offline", "--host", "127.0.0.1", "--port", "0", "-c", str(WINDOW), "-np", "1"],
            cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
    try:
        give_up = time.monotonic() + TIMEOUT
        while not (found := re.search(r"listening on (http\S+)", (folder / "log").read_text())):
            assert process.poll() is None and time.monotonic() < give_up, f"see {log.name}"
            time.sleep(0.05)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert json.load(opener.open(found[1] + "/health"))["status"] == "ok"
        yield found[1] + "/v1"
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("name, api", [("llamacpp", "openai-chat"), ("local", "anthropic"),
                                       ("local", "openai-responses")])
def test_requests_are_accepted_and_empty_replies_are_no_success(serve, llama, name, api):
    server = serve({"model": f"{name}/model", "effort": "low",
                    "providers": {name: {"baseUrl": llama, "api": api}}})
    finished = server.prompt("Go.")
    assert finished["reason"] == "error" and "empty reply" in finished["error"]["message"]
    assert len(server.data("notice")) == 3
    usage = server.data("model.usage")[0]
    assert (usage["contextWindow"], usage["cost"]) == (WINDOW, 0) and usage["input"] > 1000


@pytest.mark.parametrize("api", APIS)
def test_a_history_of_calls_and_answers_is_accepted(serve, llama, provider, api):
    provider.add(Reply("Looking.", [Call("list_files")], "Hm."), "Nothing there.")
    settings = provider.settings()
    settings["providers"]["local"] = {"baseUrl": llama, "api": api}
    server = serve(settings)
    assert server.prompt("Look.")["reason"] == "completed"
    server.ask("session/configure", model="local/model")
    assert "empty reply" in server.prompt("Again.")["error"]["message"]


def test_its_overflow_is_recognised(serve, llama):
    server = serve({"model": "llamacpp/model",
                    "providers": {"llamacpp": {"baseUrl": llama, "contextWindow": 1_000_000}}})
    finished = server.prompt("x" * WINDOW)
    assert finished["reason"] == "limit" and "context size" in finished["error"]["message"]


def test_doctor_live_finds_that_the_model_calls_no_tool(cli, configure, llama):
    configure({"model": "llamacpp/model", "providers": {"llamacpp": {"baseUrl": llama}}})
    report = cli("doctor", "--live").stdout
    assert f"a window of {WINDOW} tokens" in report
    assert "live tool call: the model sent an empty reply" in report
