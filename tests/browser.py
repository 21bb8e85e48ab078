"""A real Chromium for tests. Import the `browser` fixture, and `page` if one page will do."""

import os
import shutil

import pytest

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    """Stopped after each module: playwright's event loop disturbs papermill."""
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        reason = f"needs a browser on PATH, one of {', '.join(_PROGRAMS)}"
        if os.environ.get("PERTURBQA_REQUIRE_BROWSER"):
            pytest.fail(f"PERTURBQA_REQUIRE_BROWSER is set, and this test {reason}", pytrace=False)
        pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """An offline page with a touch screen. A script error in it fails the test."""
    context = browser.new_context(offline=True, has_touch=True)
    context.set_default_timeout(15_000)
    errors = []
    context.on("weberror", lambda event: errors.append(event.error))
    yield context.new_page()
    context.close()
    assert not errors
