import pytest
from playwright.sync_api import expect

from tests.browser.driving import click_point, settle, wait_until_playing


@pytest.mark.slow
def test_learn_a_reward_then_click_a_demonstration_and_watch_both_rewards(app, page):
    page.goto(f"{app}/rewards")
    headline = page.locator(".rollscope-headline h1")
    expect(headline).to_contain_text("pendulum-trex (raw) ranks 200 episodes")

    page.get_by_role("button", name="Learn a reward").click()
    page.get_by_text("More options").click()
    page.get_by_label("Updates", exact=True).fill("60")
    page.get_by_label("Name").fill("my first")
    page.get_by_label("Name").press("Enter")
    settle(page)
    page.get_by_role("button", name="Start").click()
    expect(headline).to_contain_text("my-first (raw) ranks 200 episodes", timeout=180_000)
    settle(page)

    # The first checkpoint's episodes are demonstrations, and the page opens on an unseen one.
    player = page.locator(".player")
    expect(player).not_to_contain_text("· 4k")
    points = page.locator(".st-key-agreement .scatterlayer .trace:has(.point)").first.locator(".point")
    lefts = points.evaluate_all("points => points.map(point => point.getBoundingClientRect().left)")
    click_point(page, points.nth(lefts.index(min(lefts))))
    expect(player).to_contain_text("· 4k")
    expect(player).to_contain_text("True reward")
    expect(player).to_contain_text("Predicted (raw)")
    wait_until_playing(page)

    page.reload()
    expect(headline).to_contain_text("my-first")
    expect(player).to_contain_text("· 4k")
