import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import launch_chromium, serve

expect.set_options(timeout=40_000)


def pytest_collection_modifyitems(items):
    # A click can land while Streamlit is redrawing. A real fault fails every time.
    for item in items:
        if "page" in item.fixturenames:
            item.add_marker(pytest.mark.flaky(reruns=2))


@pytest.fixture
def app(tmp_path_factory):
    """The address of the dashboard, on the demo, in a new workspace."""
    with serve(tmp_path_factory.mktemp("browser-home")) as server:
        yield server.address


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def page(browser):
    """A fresh tab. The test fails if it shows a traceback, throws, or reaches beyond this machine."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(40_000)
    tab = context.new_page()
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    context.on(
        "request",
        lambda request: (
            request.url.startswith(("http://127.0.0.1", "data:", "blob:")) or faults.append(request.url)
        ),
    )
    yield tab
    faults += tab.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert not faults
