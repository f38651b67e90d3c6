"""The player by itself: in a page with no server, and on a film that is still being made."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.testclient import TestClient

from rollscope.errors import EpisodeError
from rollscope.media.stream import FilmStream
from rollscope.ui import routes
from rollscope.views.player.assets import player_html, player_script, script_json
from rollscope.views.player.tracks import Curve, Mark, Track, player_data
from rollscope.workspace.films import FilmCache

STEPS = 120


@pytest.fixture
def films(tmp_path, monkeypatch):
    with ThreadPoolExecutor(1) as worker:
        cache = FilmCache(tmp_path, worker, {})
        cache._warm = True
        monkeypatch.setattr(routes, "open_workspace", lambda: SimpleNamespace(films=cache))
        yield cache


def track(films, title, midway=lambda: None):
    """Frame t is a grey of 2t, so the picture says which step it shows."""

    def frames():
        for step in range(STEPS + 1):
            if step == STEPS // 2:
                midway()
            yield np.full((48, 64, 3), 2 * step, np.uint8)

    film = films.request(
        re.sub(r"\W", "x", title), lambda path: FilmStream(path.parent).record(frames(), path, fps=30) or 30
    )
    return Track(title=title, steps=STEPS, film=film, curves=[Curve(panel="Reward", values=np.arange(STEPS))])


def expect_frame(page, step):
    page.locator(".player video").first.evaluate(
        """(video, grey) => new Promise((resolve, reject) => {
            const canvas = new OffscreenCanvas(4, 4).getContext("2d");
            let shown;
            setTimeout(() => reject(new Error(`The grey is ${shown}, not ${grey}.`)), 30000);
            setInterval(() => {
                canvas.drawImage(video, 0, 0, 4, 4);
                shown = canvas.getImageData(1, 1, 1, 1).data[1];
                if (!video.seeking && Math.abs(shown - grey) <= 1) resolve();
            }, 30);
        })""",
        2 * step,
    )


def serve_player(page, shown):
    """The film routes answer the tab directly, so that the test decides when frames arrive."""
    client = TestClient(Starlette(routes=routes.ROUTES))
    mount = f"window.unmount = RollscopePlayer.mount(document.body, {script_json(player_data([shown]))})"

    def answer(route):
        if "/films/" not in route.request.url:
            return route.fulfill(content_type="text/html; charset=utf-8", body=html)
        response = client.get(route.request.url)
        return route.fulfill(status=response.status_code, body=response.content)

    html = f"<body><script>{player_script()}{mount}</script>"
    page.route("**/*", answer)
    page.goto("http://127.0.0.1/player")


def test_players_share_a_page_with_no_server_and_work_from_the_keyboard(page, films):
    title = "</script><b>one</b>"
    page.set_content("".join(player_html([track(films, name)]) for name in (title, "two")))
    first, second = page.locator(".player").all()
    expect(first.locator("figcaption")).to_have_text(title)
    expect(first.locator(".filmed")).to_be_hidden()

    page.keyboard.press("Tab")
    expect(first.locator(".keys")).to_be_visible()
    for key in ("Home", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowLeft", "+", "Alt+ArrowRight"):
        page.keyboard.press(key)
    expect(first.get_by_role("slider", name="Step")).to_have_attribute("aria-valuetext", "Step 19 of 120")
    expect(first.get_by_role("combobox", name="Speed")).to_have_value("2")
    expect(second.get_by_role("button", name="Pause")).to_be_visible()
    expect_frame(page, 19)

    for name in ("Play", "One step back", "One step forward", "Step", "Speed", "Full screen"):
        page.keyboard.press("Tab")
        expect(control := first.get_by_label(name, exact=True)).to_be_focused()
        expect(control).to_have_css("outline-style", "solid")
    page.keyboard.press("Tab")
    expect(second).to_be_focused()


def test_a_mark_pauses_at_its_step_where_each_stacked_term_shows_its_own_value(page, films):
    terms = {"alive:": np.ones(STEPS), "run:": np.arange(STEPS) / 10, "effort:": np.full(STEPS, -2.0)}
    curves = [Curve(panel="Terms", label=name, values=one, stacked=True) for name, one in terms.items()]
    page.set_content(player_html([replace(track(films, "one"), curves=curves, marks=[Mark(30, "Trips")])]))
    page.locator("button.mark", has_text="Trips").click()
    expect_frame(page, 30)
    expect(page.locator(".stack .readout")).to_have_text(["alive: 1", "run: 3", re.compile(r"effort: \D2")])
    alive, run, effort = (one.bounding_box() for one in page.locator(".stack polygon").all())
    assert run["y"] + run["height"] == pytest.approx(alive["y"], abs=1)
    assert alive["y"] + alive["height"] == pytest.approx(effort["y"], abs=1)


def test_a_film_plays_and_can_be_scrubbed_before_it_is_finished(page, films):
    go_on = threading.Event()
    shown = track(films, "slow", lambda: go_on.wait(120))
    try:
        serve_player(page, shown)
        expect(page.locator(".player")).to_have_attribute("data-step", re.compile(r"^[2-5]\d$"))
        page.locator(".scrub").fill("17")
        expect_frame(page, 17)
        page.locator(".scrub").fill("100")
        expect(page.locator(".message")).to_have_text(re.compile(r"Filmed up to step [2-5]\d so far"))
        assert not shown.film.future.done()
    finally:
        go_on.set()
    expect(page.locator(".message")).to_be_hidden()
    expect_frame(page, 100)
    expect(page.locator(".filmed")).to_be_hidden()
    page.locator(".scrub").fill(str(STEPS))
    expect_frame(page, STEPS)
    page.evaluate("unmount()")
    expect(page.locator(".player")).to_have_count(0)


def test_a_film_that_fails_half_way_gives_its_reason_and_the_curves_play_on(page, films):
    go_on = threading.Event()

    def diverge():
        go_on.wait(120)
        raise EpisodeError("The replay left the scored episode.")

    try:
        serve_player(page, track(films, "broken", diverge))
        expect(page.locator(".player video")).to_have_count(1)
    finally:
        go_on.set()
    expect(page.locator(".message")).to_contain_text("the scores stand. The replay left")
    expect(page.locator(".player video")).to_have_count(0)
    expect(page.locator(".player")).to_have_attribute("data-step", re.compile(r"^([7-9]|1\d)\d$"))
