import pytest
from playwright.sync_api import expect

from tests.browser.driving import click_point, headline, one_step, settle, wait_until_playing


def test_a_clicked_demonstration_plays_under_both_rewards_and_the_audit_downloads(app, page):
    page.goto(f"{app}/rewards?reward=pendulum-trex")
    expect(headline(page)).to_contain_text("pendulum-trex (raw) ranks 200 episodes")
    settle(page)
    # The first checkpoint's episodes are demonstrations, and the page opens on an unseen one.
    player = page.locator(".player")
    expect(player).not_to_contain_text("· 4k")
    points = page.locator(".st-key-agreement .scatterlayer .trace:has(.point)").first.locator(".point")
    points.first.wait_for()
    lefts = points.evaluate_all("points => points.map(point => point.getBoundingClientRect().left)")
    with one_step(page):
        click_point(page, points.nth(lefts.index(min(lefts))))
    expect(player).to_contain_text("· 4k")
    expect(player).to_contain_text("True reward")
    expect(player).to_contain_text("Predicted (raw)")
    wait_until_playing(page)

    page.get_by_role("button", name="Download tables").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Each episode").click()
    assert len(download.value.path().read_text().splitlines()) == 201


@pytest.mark.slow
def test_the_page_turns_to_a_reward_that_it_has_learned(app, page):
    page.goto(f"{app}/rewards")
    expect(headline(page)).to_contain_text("pendulum-trex (raw) ranks 200 episodes")

    page.get_by_role("button", name="Learn a reward").click()
    page.get_by_text("More options").click()
    page.get_by_label("Updates", exact=True).fill("60")
    page.get_by_label("Name").fill("my first")
    page.get_by_label("Name").press("Enter")
    settle(page)
    page.get_by_role("button", name="Start").click()
    expect(headline(page)).to_contain_text("my-first (raw) ranks 200 episodes", timeout=180_000)
