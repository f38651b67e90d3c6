import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import click_point, settle, wait_until_playing


@pytest.mark.slow
def test_a_start_plays_both_policies_and_the_pair_runs_until_settled(own_app, page):
    page.goto(f"{own_app}/rollouts?about=What+changed")
    expect(page.get_by_text("They part, step")).to_be_visible()
    page.get_by_role("tab", name="Along a run").click()
    expect(page.get_by_text("Appeared: return rose")).to_be_attached()
    page.get_by_role("tab", name="Two policies").click()
    expect(page.get_by_text("they act differently")).to_be_visible()
    settle(page)

    dot = page.locator(".scatterlayer .point").first
    _, seed = dot.evaluate("dot => dot.__data__.data")
    click_point(page, dot)
    page.wait_for_url(re.compile(f"start={seed}"))
    expect(page.locator(".player figcaption")).to_contain_text([f"seed {seed} "] * 2)
    wait_until_playing(page, 2)

    page.get_by_role("button", name="Run until settled").click()
    expect(page.get_by_text("until they settled").first).to_be_attached()
    page.get_by_role("button", name="Find the best of 2", exact=True).click()
    expect(page.locator(".rollscope-headline", has_text="fresh episodes")).to_be_visible()
