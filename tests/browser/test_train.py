import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import fill, headline, settle, wait_until_playing

# Training has the lowest priority, so on a busy machine it may wait long for a turn.
PATIENT = 400_000


def test_the_example_shows_its_curves_and_a_runs_log(app, page):
    page.goto(f"{app}/train")
    expect(headline(page)).to_contain_text("An example")
    expect(page.locator(".scatterlayer .trace")).to_have_count(9)
    fill(page.get_by_role("textbox", name="Seeds", exact=True), "0")
    expect(page.get_by_role("button", name="Train 3 runs")).to_be_enabled()
    page.locator("[class*=st-key-train-log] button").first.click()
    expect(page.get_by_text("the end of its log")).to_be_visible()


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_a_run_is_launched_cancelled_resumed_and_rolled_out(app, page):
    page.goto(f"{app}/train")
    expect(headline(page)).to_contain_text("An example")
    page.get_by_text("Try several values").click()
    for label, text in (("Steps", "12,000"), ("Seeds", "0"), ("Learning rate", "3e-3")):
        page.get_by_role("textbox", name=label, exact=True).first.fill(text)
        page.keyboard.press("Enter")
        settle(page)
    page.get_by_role("button", name="Train 1 run").click()

    expect(headline(page)).to_contain_text("left", timeout=PATIENT)
    expect(page.locator(".js-plotly-plot .scatterlayer .trace")).to_have_count(1, timeout=PATIENT)
    page.locator("[class*=st-key-train-cancel] button").first.click()
    expect(headline(page)).to_contain_text("1 run cancelled")
    page.locator("[class*=st-key-train-resume] button").first.click()
    expect(headline(page)).to_contain_text("ended at a training return", timeout=PATIENT)

    page.locator("[class*=st-key-train-log] button").first.click()
    expect(page.get_by_test_id("stMain").locator("code").first).to_contain_text("Resuming ppo, seed 0")
    page.locator(".st-key-train-to-library button").first.click()
    expect(page.get_by_role("button", name=re.compile(r"Roll out .*\d"))).to_be_visible()
    page.go_back()
    page.locator(".st-key-train-to-rollouts button").first.click()
    wait_until_playing(page)
