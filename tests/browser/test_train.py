import pytest
from playwright.sync_api import expect

from tests.browser.driving import settle, wait_until_playing

# Training has the lowest priority, so on a busy machine it may wait long for a turn.
PATIENT = 400_000


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_a_run_is_launched_cancelled_resumed_and_rolled_out(app, page):
    page.goto(f"{app}/train")
    headline = page.locator(".rollscope-headline")
    expect(headline).to_contain_text("An example")
    page.get_by_text("Try several values").click()
    for label, text in (("Steps", "12,000"), ("Seeds", "0"), ("Learning rate", "3e-3")):
        page.get_by_role("textbox", name=label, exact=True).first.fill(text)
        page.keyboard.press("Enter")
        settle(page)
    page.get_by_role("button", name="Train 1 run").click()

    expect(headline).to_contain_text("left", timeout=PATIENT)
    expect(page.locator(".js-plotly-plot .scatterlayer .trace")).to_have_count(1, timeout=PATIENT)
    page.locator("[class*=st-key-train-cancel] button").first.click()
    expect(headline).to_contain_text("1 run cancelled")
    page.locator("[class*=st-key-train-resume] button").first.click()
    expect(headline).to_contain_text("ended highest", timeout=PATIENT)

    page.locator("[class*=st-key-train-log] button").first.click()
    expect(page.get_by_test_id("stMain").locator("code").first).to_contain_text("Resuming ppo, seed 0")
    page.locator(".st-key-train-to-rollouts button").first.click()
    wait_until_playing(page)
