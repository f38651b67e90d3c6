import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from playwright.sync_api import expect

from tests.browser.driving import (
    choose,
    click_point,
    headline,
    one_step,
    serve,
    settle,
    wait_until_playing,
    widget,
)
from tests.hierarchy.own_files import EYE, MODULE, MOTORS, box, save_ppo


def test_a_click_on_a_cell_plays_it(app, page):
    page.goto(f"{app}/hierarchy")
    expect(page.get_by_text("holding it back")).to_be_visible()
    settle(page)
    with one_step(page):
        click_point(page, page.locator(".st-key-sweep_chart .scatterlayer .point").nth(4))
    expect(headline(page)).to_contain_text("the car succeeds in")
    # Seed 0 was chosen before the click too, and then had another return.
    expect(widget(page, "episode").locator("input")).to_have_value("Seed 0: 302, success")
    wait_until_playing(page)
    with one_step(page):
        page.get_by_text("Transfer", exact=True).click()
    expect(headline(page)).to_contain_text("KL fine-tuning: the car succeeds in")
    page.go_back()
    expect(page.get_by_text("car-low_s2 + point-waypoints-high_s2")).to_be_visible()


@pytest.mark.slow
def test_compose_a_pair_and_take_its_gif(app, page):
    page.goto(f"{app}/hierarchy")
    click_point(page, page.locator(".st-key-sweep_chart .scatterlayer .point").nth(4))
    # The demo has this episode's score but not its steps, so it is run on demand.
    page.get_by_text("car-low_s2 + point-waypoints-high_s2").click()
    expect(page.locator(".player figcaption")).to_contain_text("car-low_s2")
    settle(page)

    choose(page, "low_levels", "point-low_s1")
    choose(page, "high_levels", "point-maze-high_s2")
    page.locator(".st-key-compose button").click()
    expect(headline(page)).to_contain_text("of its own, the point succeeds in 100% of maze episodes")
    expect(page.get_by_text("Neither level is holding it back")).to_be_visible()
    wait_until_playing(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="GIF").click()
    assert download.value.suggested_filename == "point-low_s1__point-maze-high_s2__seed0.gif"
    with Image.open(download.value.path()) as gif:
        assert gif.n_frames > 50


@pytest.mark.slow
def test_answer_what_is_asked_about_your_own_levels_and_find_the_fault(tmp_path, page):
    runs = tmp_path / "runs"
    save_ppo(
        runs / "planner.zip", spaces.Box(-10, 10, (4,), np.float64), box(2, 8), np.hstack([0 * EYE, EYE])
    )
    for name, sign in (("sound", 4), ("backwards", -4)):
        save_ppo(runs / f"{name}.zip", box(6), MOTORS, np.hstack([0 * EYE, 0 * EYE, sign * EYE]))

    def launch(**typed):
        for name, text in typed.items():
            page.locator(f".st-key-own_{name} input").fill(text)
            page.keyboard.press("Enter")
            settle(page)
        page.locator(".st-key-compose button").click()

    with serve(tmp_path / "home", runs, "--import", MODULE) as server:
        page.goto(f"{server.address}/hierarchy")
        page.get_by_role("radio", name="Your own").click()
        settle(page)
        for key, text in (("lows", "backwards"), ("lows", "sound"), ("highs", "planner"), ("env", "Puck-v0")):
            choose(page, f"own_{key}", text)
            settle(page)
        launch(k="4")
        expect(page.get_by_text("how a goal is read from the state")).to_be_visible()
        page.get_by_text("How they work together").click()
        choose(page, "own_subgoals", "absolute")
        launch(goal_from="0,1", low_input="state,offset")
        expect(headline(page)).to_contain_text("succeeds in 100%")
        wait_until_playing(page)
        click_point(page, page.locator(".st-key-sweep_chart .scatterlayer .point").first)
        expect(page.get_by_text("The low level is holding it back")).to_be_visible()
        page.set_viewport_size({"width": 1366, "height": 1700})
        wait_until_playing(page)
