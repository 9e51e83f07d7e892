"""The manual stays true: its settings and policies load, and its links lead somewhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from harness.rpc import TIMEOUT

REPOSITORY = Path(__file__).resolve().parents[2]
PAGES = {str(path.relative_to(REPOSITORY)): path.read_text(encoding="utf-8")
         for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}
SETTINGS_SCHEMA, POLICY_SCHEMA = (
    json.loads((REPOSITORY / f"server/config/{name}.schema.json").read_text())
    for name in ("settings", "team_policy"))
POLICY_PAGE = "docs/team-policy.md"

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
STRING = r'("(?:[^"\\]|\\.)*")'

#: The first key of each JSON block that is neither settings nor a policy.
OTHER_JSON = {("docs/acp.md", "agent_servers"), ("docs/edits.md", "files"),
              ("docs/extensions.md", "name"), ("docs/protocol.md", "jsonrpc"),
              ("docs/review.md", "files"), ("docs/vscode.md", "lockstep.via")}


def parse(text):
    """JSON with line comments and trailing commas."""
    for extra in (r"//[^\n]*", r",(?=\s*[}\]])"):
        text = re.sub(f"{STRING}|{extra}", lambda match: match[1] or "", text)
    return json.loads(text)


def snippets_in(page):
    text = PAGES[page]
    for language, block in FENCE.findall(text):
        if language in ("json", "jsonc"):
            if (page, next(iter(parse(block)))) not in OTHER_JSON:
                yield block
    for code in re.findall(r"`([^`]+)`", FENCE.sub("", text)):
        member = re.match(r'({?) *"(\w+)": ', code)
        if member and member[2] in SETTINGS_SCHEMA["properties"]:
            yield code if member[1] else f"{{{code}}}"


def cases(pages):
    return [pytest.param(snippet, id=f"{page}-{number}")
            for page in pages for number, snippet in enumerate(snippets_in(page), 1)]


SETTINGS = cases(page for page in PAGES if page != POLICY_PAGE)
POLICIES = cases([POLICY_PAGE])


def complaints(server):
    """Opens no session, which would start the programs and reach the hosts that a snippet names."""
    server.request("session/list", {})
    return [message["message"] for message in server.received("window/showMessage")]


def test_each_kind_of_snippet_is_found():
    pages = {case.id.rpartition("-")[0] for case in SETTINGS + POLICIES}
    assert pages >= {"docs/models.md", "docs/settings.md", "docs/edits.md", POLICY_PAGE}


@pytest.mark.parametrize("snippet", SETTINGS)
def test_settings_load(snippet, configure, serve):
    jsonschema.validate(parse(snippet), SETTINGS_SCHEMA)
    configure(snippet.encode())
    assert complaints(serve()) == []


def test_a_misspelt_setting_would_be_noticed(configure, serve):
    configure({"modle": "ollama/qwen3"})
    assert "modle" in "".join(complaints(serve()))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
@pytest.mark.parametrize("snippet", POLICIES)
def test_a_team_policy_loads(snippet, scratch, serve, require_program):
    jsonschema.validate(parse(snippet), POLICY_SCHEMA)
    file = scratch / "policy.json"
    prefix = [require_program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/etc",
              "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache",
              "--ro-bind", str(file), "/etc/lockstep/policy.json", "--die-with-parent"]
    file.write_text(snippet)
    assert complaints(serve(prefix=prefix)) == []
    file.write_text(snippet + "broken")
    assert "policy.json" in "".join(complaints(serve(prefix=prefix)))


def keys_of(schema):
    if not isinstance(schema, dict):
        return set()
    return set(schema.get("properties", ())).union(*map(keys_of, schema.values()))


@pytest.mark.parametrize("schema", [SETTINGS_SCHEMA, POLICY_SCHEMA], ids=["settings", "policy"])
def test_every_key_is_in_the_manual(schema):
    code = " ".join(re.findall(r"`([^`]+)`", FENCE.sub("", "\n".join(PAGES.values()))))
    assert "rules" in keys_of(schema)
    assert keys_of(schema) - set(re.findall(r"[$\w]+", code)) == set()


def anchors_in(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves():
    links = [(page, link) for page, text in PAGES.items()
             for link in re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", text))
             if not link.startswith("https://")]
    assert ("README.md", "docs/settings.md") in links and any("#" in link for _, link in links)
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = (REPOSITORY / page).parent / path if path else REPOSITORY / page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append((page, link))
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == ["README.md"]


def test_the_man_page_has_every_option(cli):
    def options(*words):
        usage, _, below = cli(*words, "--help").stdout.lower().partition("subcommands:")
        yield from re.findall(r"(?:^ +|,)(--[a-z-]+)", usage, re.M)
        for subcommand in re.findall(r"^  ([a-z]+) ", below, re.M):
            yield from options(*words, subcommand)

    page = (REPOSITORY / "packaging/lockstep.1").read_text().replace("\\-", "-")
    offered = set(options())
    assert "--against" in offered
    assert offered - set(re.findall(r"--[a-z-]+", page)) == set()


def test_the_man_page_formats_without_warnings(require_program):
    done = subprocess.run([require_program("groff"), "-man", "-ww", "-z", "packaging/lockstep.1"],
                          cwd=REPOSITORY, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
