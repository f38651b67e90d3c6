import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import PATIENCE, launch_chromium, serve

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="package")
def app(tmp_path_factory):
    """The address of the dashboard, on the demo. Tests share it, so each names its data in its link."""
    with serve(tmp_path_factory.mktemp("browser-home")) as server:
        yield server.address


@pytest.fixture
def own_app(tmp_path):
    """As `app`, in a new workspace: for a test that needs the newest job to be the demo's."""
    with serve(tmp_path / "browser-home") as server:
        yield server.address


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="package")
def context(browser):
    """Shared, so that Streamlit's and Plotly's scripts are fetched and compiled once."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as shared:
        shared.set_default_timeout(PATIENCE)
        yield shared


@pytest.fixture
def page(context):
    """A fresh tab. The test fails if it shows a traceback, throws, or reaches beyond this machine."""
    tab, faults = context.new_page(), []

    def check(request):
        if not request.url.startswith(("http://127.0.0.1", "data:", "blob:")):
            faults.append(request.url)

    tab.on("pageerror", lambda error: faults.append(error))
    context.on("request", check)
    yield tab
    faults += tab.get_by_test_id("stException").all_inner_texts()
    context.remove_listener("request", check)
    for one in context.pages:
        one.close()
    assert not faults
