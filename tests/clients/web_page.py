"""The fixtures that serve the web page and open it in Chromium."""

import pytest
from browser import chromium
from browser.chromium import new_page, screenshot
from browser.site import running_site

KEY = "fake-provider-key-0123456789"


@pytest.fixture(name="site")
def site_fixture(binary, workspace, env, state, provider, configure):
    env["SCRIPTED_KEY"] = provider.key = KEY
    templates = configure(provider.settings(apiKeyEnv="SCRIPTED_KEY")).with_name("prompts")
    templates.mkdir()
    (templates / "tidy.md").write_text("Tidy the repository.\n")
    with running_site(binary, workspace, env, state) as running:
        yield running


@pytest.fixture(name="browser", scope="module")
def browser_fixture(require_program):
    with chromium.launch(require_program) as launched:
        yield launched


@pytest.fixture(name="blank_page")
def blank_page_fixture(browser, request):
    # Without a GPU, a spinner keeps a core busy.
    opened = new_page(browser, viewport={"width": 1180, "height": 760}, reducedMotion="reduce")
    yield opened
    screenshot(opened, request.node.name)
    opened.context().close()


@pytest.fixture(name="page")
def page_fixture(site, blank_page):
    blank_page.goto(site.link)
    blank_page.button("New session").waitFor()
    yield blank_page
    assert blank_page.evaluate("document.querySelector('.error-slot')?.textContent ?? ''") == ""


def change_mode(page, old, new):
    page.button(f"Mode: {old}").click()
    page.getByRole("dialog").getByText(new, exact=True).click()
    page.button(f"Mode: {new}").waitFor()


def ask_first(page):
    change_mode(page, "auto", "ask")


def pictures(page, name):
    for scheme in ("dark", "light"):
        page.emulateMedia(colorScheme=scheme)
        screenshot(page, f"{name}-{scheme}")
