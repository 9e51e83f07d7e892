"""Drafts and sub-agents on the web page."""

import threading

from browser.chromium import screenshot, until
from browser.site import prompt
from harness.provider import Call, Reply
from web_page import (blank_page_fixture, browser_fixture, change_mode,  # noqa: F401
                      page_fixture, pictures, site_fixture)

NUMBERS = "".join(f"line {number}\n" for number in range(1, 21))
SECOND, TWELFTH = ("line 2\n", "SECOND\n"), ("line 12", "TWELFTH")


def draft(page, text):
    page.getByLabel("Prompt", exact=True).fill(text)
    page.getByRole("button", name="Send as a draft").click()


def row(page, title):
    return page.locator(".sessions .row", hasText=title)


def test_a_draft_is_reviewed_merged_in_parts_caught_up_and_discarded(page, provider, workspace):
    numbers, go_on = workspace / "numbers.txt", threading.Event()
    numbers.write_text(NUMBERS)
    read = Call("read_file", {"path": "numbers.txt"})
    edits = [{"old": old, "new": new} for old, new in (SECOND, TWELFTH)]
    provider.add("Hello.", read, Reply([go_on], [Call("apply_patch", {"files": [
        {"path": "numbers.txt", "edits": edits}, {"path": "new.txt", "content": "new\n"}]})]),
        Call("ask_user", {"question": "More?", "options": ["no"]}), "Drafted.")
    prompt(page, "My own")
    page.wait_for_text("Hello.")
    draft(page, "Shout")
    row(page, "Shout").wait_for_text("numbers.txt")
    go_on.set()
    notice = page.locator(".notice", hasText="The draft “Shout” needs your answer.")
    notice.waitFor()
    assert page.locator("h1").textContent() == "My own"
    screenshot(page, "web-draft-asks")
    notice.button("Show").click()
    page.button("no").click()
    page.wait_for_text("2 files changed")
    assert numbers.read_text() == NUMBERS and not (workspace / "new.txt").exists()
    assert not page.button("Fork").isVisible()
    screenshot(page, "web-draft-chat")

    page.button("Review draft").click()
    page.wait_for_text("2 files to merge")
    pictures(page, "web-draft")
    page.button("Merge file new.txt").click()
    page.wait_for_text("1 file to merge")
    page.getByRole("status").wait_for_text("new.txt")
    page.button("Merge line 2 of numbers.txt").click()
    page.button("Merge line 2 of numbers.txt").waitFor(state="hidden")
    assert numbers.read_text() == NUMBERS.replace(*SECOND)
    assert (workspace / "new.txt").read_text() == "new\n"
    page.button("Chat").click()
    page.button("Undo merge").last().click()
    page.getByRole("dialog").button("Undo 1 file").click()
    page.wait_for_text("Merge undone")
    assert numbers.read_text() == NUMBERS

    mine = NUMBERS.replace("line 12", "line twelve")
    resolved = NUMBERS.replace(*SECOND).replace("line 12", "TWELVE")
    numbers.write_text(mine)
    provider.add(read, Call("apply_patch", {"files": [{"path": "numbers.txt",
                                                       "content": resolved}]}), "Resolved.")
    page.button("Merge").click()
    page.getByRole("dialog").wait_for_text("numbers.txt")
    screenshot(page, "web-draft-conflict")
    page.button("Catch up and resolve").click()
    page.wait_for_text("Resolved.")
    page.button("Stop (Esc)").waitFor(state="hidden")
    assert numbers.read_text() == mine
    page.button("Merge").click()
    until(page.locator(".merge").count, 4)
    page.button("Stop (Esc)").waitFor(state="hidden")
    page.locator(".draft-bar").wait_for_text("Draft, merged")
    assert numbers.read_text() == resolved
    screenshot(page, "web-draft-merged")
    page.button("Discard").click()
    page.locator(".draft-bar").wait_for_text("Draft, discarded")
    page.button("Back to my session").click()
    page.wait_for_text("Hello.")
    until(page.locator(".sessions .name").allTextContents, ["My own"])


def test_a_draft_keeps_plan_mode_until_its_own_mode_is_changed(page, provider):
    create = Call("apply_patch", {"files": [{"path": "a.txt", "content": "a\n"}]})
    provider.add(create, "Planned.", create, "Free.")
    change_mode(page, "auto", "plan")
    draft(page, "Think")
    page.locator(".notice", hasText="has finished").button("Show").click()
    page.wait_for_text("Planned.")
    change_mode(page, "plan", "auto")
    prompt(page, "Act")
    page.wait_for_text("Free.")
    assert [result["ok"] for result in provider.requests[-1].results] == [False, True]


def test_a_draft_on_a_target_is_not_reopened_nor_discarded_unasked(sshd, page, provider, configure):
    targets = {"big": {"via": sshd.via}}
    configure({**provider.settings(apiKeyEnv="SCRIPTED_KEY"), "targets": targets})
    provider.add(Call("run_command", {"command": "echo kept > a.txt"}), "Drafted.")
    draft(page, "Write")
    page.getByRole("dialog").button("Cancel").click()
    until(page.getByLabel("Prompt", exact=True).inputValue, "Write")
    draft(page, "Write")
    page.getByRole("dialog").getByText("On big").click()
    page.wait_for_text("The draft “Write” has finished.")
    page.reload()
    row(page, "Write").wait_for_text("Draft on big")
    assert sshd.wires
    assert page.locator("h1").textContent() == "New session"
    row(page, "Write").click()
    page.button("Discard").click()
    page.getByRole("dialog").button("Cancel").click()
    page.button("Review draft").click()
    page.wait_for_text("1 file to merge")
    page.button("Chat").click()
    page.button("Discard").click()
    page.getByRole("dialog").button("Discard").click()
    page.getByLabel("Prompt", exact=True).waitFor(state="hidden")


def test_a_sub_agent_shows_its_steps_and_is_opened_from_its_call(page, provider, workspace):
    (workspace / "numbers.txt").write_text(NUMBERS)
    go_on = threading.Event()
    provider.add(Call("delegate", {"prompt": "Count the lines"}),
                 Call("read_file", {"path": "numbers.txt"}),
                 Reply(["There are", go_on, " twenty."]), "It says twenty.")
    prompt(page, "Have them counted")
    page.locator(".tool .output").wait_for_text("numbers.txt")
    page.locator(".row.nested", hasText="Count the lines").wait_for_text("numbers.txt")
    screenshot(page, "web-sub-agent")
    page.getByRole("button", name="Open the sub-agent").click()
    page.locator(".prompt", hasText="Count the lines").waitFor()
    go_on.set()
    page.wait_for_text("There are twenty.")
    page.button("Back to its parent").click()
    page.wait_for_text("It says twenty.")
