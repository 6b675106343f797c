import shutil

import pytest

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running, which other tests would meet."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    """A page the size of MLflow's pane in a window 1,280 pixels wide."""
    page = browser.new_page(viewport={"width": 514, "height": 560})
    page.set_default_timeout(120_000)
    yield page
    page.close()
