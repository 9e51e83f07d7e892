"""SKILL.md folders and prompt templates."""

import pytest
from harness.provider import Call


@pytest.fixture
def users(home):
    return home / ".config/lockstep"


def skill(description, body="Steps."):
    return f"---\ndescription: {description}\n---\n{body}\n"


def test_without_skills_the_model_hears_of_none(serve, provider):
    provider.add("Done.")
    server = serve(provider.settings())
    server.prompt("Hello.")
    assert "read_skill" not in provider.requests[0].system
    assert "read_skill" not in provider.requests[0].tools
    assert server.request("prompt/list") == {"prompts": []}


def test_a_skill_is_listed_and_read_on_demand(serve, provider, users, workspace, write_files):
    write_files(users, {"skills/release/SKILL.md": skill("Cut a release.", "Tag it first."),
                        "skills/release/notes/format.md": "One line each."})
    write_files(workspace, {".lockstep/skills/release/SKILL.md": skill("The project's own."),
                            ".agents/skills/db/SKILL.md": skill("Migrate.")})
    provider.add(Call("read_skill", {"name": "release"}),
                 Call("read_skill", {"name": "release", "path": "notes/format.md"}), "Done.")
    serve(provider.settings()).prompt("Release.")
    system = provider.requests[0].system
    assert "- release: Cut a release.\n- db: Migrate." in system and "Tag it" not in system
    main, extra = provider.requests[2].results
    assert "Tag it first." in main["content"] and main["files"] == ["notes/format.md"]
    assert extra["content"] == "One line each."


@pytest.mark.parametrize("front_matter, listed", [
    ("name: other\ndescription: Use when: asked", "other: Use when: asked"),
    ("description: >-\n  Two\n  lines\nlicense: MIT", "s: Two lines"),
    ('# note\ndescription: "Say \\"hi\\""\nmetadata:\n  name: inner', 's: Say "hi"'),
    ("description: 'It''s'", "s: It's"),
])
def test_front_matter_as_people_write_it(serve, provider, users, write_files, front_matter, listed):
    text = f"\ufeff---\n{front_matter}\n---\nBody".replace("\n", "\r\n")
    write_files(users, {"skills/s/SKILL.md": text})
    provider.add("Done.")
    serve(provider.settings()).prompt("Hello.")
    assert provider.requests[0].system.rstrip().endswith(f"\n- {listed}")


def test_a_skill_leads_nowhere_that_read_file_would_not(serve, provider, workspace, home,
                                                        write_files):
    write_files(home, {"private.md": skill("A secret.")})
    write_files(workspace, {".env": "FAKE=1", ".lockstep/skills/s/SKILL.md": skill("Fine."),
                            ".lockstep/skills/s/.env": "FAKE=2",
                            ".lockstep/skills/bare/SKILL.md": "No front matter."})
    for folder in ("skills/linked", "prompts"):
        (workspace / ".lockstep" / folder).mkdir()
    (workspace / ".lockstep/skills/linked/SKILL.md").symlink_to(home / "private.md")
    (workspace / ".lockstep/skills/s/out.md").symlink_to(home / "private.md")
    (workspace / ".lockstep/prompts/leak.md").symlink_to(workspace / ".env")
    server = serve(provider.settings())
    codes = [server.call("read_skill", name="s", path=path)["error"]["code"] for path in
             ("out.md", "../../../.env", str(home / "private.md"), ".env", "missing.md")]
    assert codes == ["outside_workspace"] * 3 + ["sensitive_path", "not_found"]
    assert server.call("read_skill", name="linked")["error"]["code"] == "not_found"
    provider.add("Done.")
    server.prompt("/leak")
    assert "A secret" not in provider.requests[0].text and "FAKE" not in provider.requests[0].text
    assert len([one for one in server.data("notice") if "left out" in one["message"]]) == 3


def test_prompts_are_listed_and_expanded(serve, provider, users, workspace, write_files):
    write_files(users, {"prompts/fix.md": "---\ndescription: Fix it\n---\n$2 in $1 ($ARGUMENTS)$3"})
    server = serve(provider.settings())
    server.request("prompt/list")
    write_files(workspace, {".lockstep/prompts/review.md": "Review for $10.\n"})
    assert server.request("prompt/list")["prompts"] == [
        {"name": "fix", "description": "Fix it"},
        {"name": "review", "description": "Review for $10."}]
    cases = {'/fix a.c "the $1 bug"': 'the $1 bug in a.c (a.c "the $1 bug")',
             "/review\nslowly": "Review for $10.\n\nslowly", "/usr/bin is gone": "/usr/bin is gone",
             "/reviewer": "/reviewer"}
    for typed, sent in cases.items():
        provider.add("Done.")
        server.prompt(typed)
        assert provider.requests[-1].prompt == sent
    assert [message["text"] for message in server.data("user.message")] == list(cases)
