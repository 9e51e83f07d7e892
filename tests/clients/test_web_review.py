"""The web page's view of what happened: diffs, undo and redo, and the log's verdict."""

from browser.chromium import screenshot, until
from browser.site import prompt
from harness.provider import Call, Reply
from web_page import (blank_page_fixture, browser_fixture, page_fixture,  # noqa: F401
                      pictures, site_fixture)

CART = '''"""Prices and totals."""

from dataclasses import dataclass


def label(cents):
    return f"${cents / 100}"


@dataclass
class Item:
    name: str
    cents: int
    quantity: int = 1


def total(items):
    """In cents, before tax."""
    return sum(item.cents for item in items)
'''
DECIMALS = ("100}", "100:.2f}")
QUANTITY = ("item.cents for", "item.cents * item.quantity for")


def change_the_cart(page, provider, workspace):
    (workspace / "cart.py").write_text(CART)
    edits = [{"old": old, "new": new} for old, new in (DECIMALS, QUANTITY)]
    test = 'from cart import label\n\n\ndef test_label():\n    assert label(150) == "$1.50"\n'
    provider.add(Call("read_file", {"path": "cart.py"}),
                 Call("apply_patch", {"files": [{"path": "cart.py", "edits": edits},
                                                {"path": "test_cart.py", "content": test}]}),
                 "Prices have **two decimals**, and `total` counts quantities.")
    prompt(page, "Fix the prices in the cart")
    page.wait_for_text("2 files changed")
    return workspace / "cart.py"


def test_hunks_and_files_are_undone_and_redone(page, provider, workspace):
    cart = change_the_cart(page, provider, workspace)
    both, heading = cart.read_text(), page.locator(".changes-head strong")
    page.button("Review").click()
    added = page.locator(".review .added", hasText=":.2f")
    assert (added.getAttribute("data-new"), added.locator("mark").innerText()) == ("7", ":.2f")
    removed = page.locator(".review .removed").first()
    assert removed.boundingBox()["y"] == added.boundingBox()["y"]

    page.button("Undo line 7 of cart.py").dblclick()
    until(heading.textContent, "2 files changed, 1 partly undone")
    page.button("Redo line 7 of cart.py").waitFor()
    assert cart.read_text() == CART.replace(*QUANTITY)
    pictures(page, "web-changes")
    page.button("Undo line 19 of cart.py").press("Enter")
    page.button("Redo line 19 of cart.py").waitFor()
    assert page.evaluate("document.activeElement.ariaLabel") == "Redo line 19 of cart.py"
    page.button("Redo line 7 of cart.py").click()
    page.button("Undo line 7 of cart.py").waitFor()
    assert cart.read_text() == CART.replace(*DECIMALS)

    page.getByLabel("Turn").selectOption("")
    page.button("Undo file test_cart.py").click()
    page.button("Redo file test_cart.py").waitFor()
    assert not (workspace / "test_cart.py").exists()
    cart.write_text(cart.read_text().replace(":.2f", ":.3f"))
    page.button("Undo file cart.py").click()
    page.getByRole("alert").wait_for_text("cart.py: a later edit overlaps the change")
    cart.write_text(cart.read_text().replace('    return f"${cents / 100:.3f}"',
                                             '    return (f"${cents / 100:.2f}")'))
    page.button("Undo file cart.py").click()
    page.wait_for_text("cart.py has been indented or wrapped anew since")
    page.button("Undo 1 file").click()
    until(heading.textContent, "Undone: 2 files")
    assert cart.read_text() == CART

    page.button("Chat").click()
    assert not page.button("Undo").isVisible()
    page.button("Redo").click()
    page.button("Redo 2 files").waitFor()
    pictures(page, "web-redo")
    page.button("Redo 2 files").click()
    until(heading.textContent, "2 files changed")
    assert cart.read_text() == both and (workspace / "test_cart.py").exists()

    page.button("Timeline").click()
    page.button("Diffs").click()
    first = page.locator(".entry", hasText="patch: cart.py")
    until(first.locator(".removed").allInnerTexts,
          ['    return f"${cents / 100}"', "    return sum(item.cents for item in items)"])
    page.wait_for_text("undo: part of cart.py")
    pictures(page, "web-diffs")

    page.setViewportSize({"width": 390, "height": 760})
    for tab in ("Timeline", "Chat", "Changes"):
        page.button(tab).click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        screenshot(page, f"web-narrow-{tab}")
    until(page.locator(".review .undone").count, 0)
    assert removed.boundingBox()["y"] < added.boundingBox()["y"]
    pictures(page, "web-narrow")
    page.button("Sessions").click()
    screenshot(page, "web-narrow-sessions")
    page.button("New session").click()
    page.wait_for_text("What shall we work on?")


def test_mentions_complete_and_a_prompt_is_rewound(page, provider, workspace):
    cart = change_the_cart(page, provider, workspace)
    provider.add("Seen.")
    page.locator(".prompt").getByRole("button", name="Rewind").click()
    page.locator("dialog .added").first().waitFor()
    pictures(page, "web-rewind")
    page.button("Rewind").click()
    box = page.getByLabel("Prompt", exact=True)
    until(box.inputValue, "Fix the prices in the cart")
    assert cart.read_text() == CART
    until(page.locator("h1").innerText, "Fix the prices in the cart (fork)")
    page.locator('nav .row[aria-current="true"]', hasText="· fork").waitFor()
    box.fill("Explain @car")
    page.getByRole("option", name="cart.py").waitFor()
    pictures(page, "web-mention")
    page.keyboard().press("Tab")
    page.keyboard().press("Enter")
    page.wait_for_text("Seen.")
    assert "In cents, before tax." in provider.requests[-1].prompt


def test_the_verdict_is_that_of_audit_verify(site, blank_page, serve, provider, state, cli):
    provider.add(Reply("Long.", reasoning="word " * 60_000), "The rest.")
    editor, page = serve(), blank_page
    editor.prompt("Long")
    editor.prompt("Short")
    editor.ask("session/close")
    folder = state / "sessions" / editor.session
    log = folder / "events.jsonl"
    [blob] = (folder / "blobs").iterdir()
    page.goto(site.link)
    page.wait_for_text("Chain verified")

    start, _, end = log.read_bytes().rstrip().rpartition(b"completed")
    for file, altered in [(blob, blob.read_bytes().replace(b"word", b"ward", 1)),
                          (log, start + b"cancelled" + end)]:
        sound = file.read_bytes()
        file.write_bytes(altered)
        said = cli("audit", "verify", editor.session).stdout.strip()
        assert said.startswith("FAILED")
        page.reload()
        page.locator(".chain.bad").waitFor()
        assert page.locator(".banner p").innerText() == said
        page.wait_for_text("The rest.")
        assert page.getByText("Another Lockstep").count() == 0 and file.read_bytes() == altered
        pictures(page, "web-damaged")
        file.write_bytes(sound)

    damaged = log.read_bytes().replace(b"The rest.", b"The best.")
    log.write_bytes(damaged)
    page.reload()
    page.button("Fork from before the damage").click()
    page.wait_for_text("Chain verified")
    page.locator(".reply", hasText="Long.").waitFor()
    assert log.read_bytes() == damaged
