"""The waits that people feel, timed inside Chromium from the click, beside Streamlit's own page change."""

import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Locator, Page, sync_playwright

from benchmarks.startup import opened
from rollscope.files import APP_FOLDER

REPEATS = 3
PAGES = ("Library", "Rollouts", "Rewards", "Hierarchy", "Seeds", "Demos", "Teams", "Train", "Report")
EMPTY_APP = """
import streamlit as st
pages = [st.Page(lambda name=name: st.title(name), title=name, url_path=name) for name in ("One", "Two")]
st.navigation(pages, position="top").run()
"""
STOPWATCH = """conditions => {
    const player = () => [...document.querySelectorAll("[data-testid=stMain] *")]
        .map(node => node.shadowRoot?.querySelector(".player")).find(Boolean);
    const title = () => document.querySelector("h1:not([data-stale=true] *)")?.textContent;
    const before = { title: title(), player: player() };
    let playing;
    const tests = {
        result: seed => [...document.querySelectorAll(".js-plotly-plot")]
            .some(plot => plot._fullData?.some(trace => trace.customdata?.some?.(data => data[1] === seed))),
        video: () => (playing = player()) !== before.player && Number(playing?.dataset.step) > 0
            && playing.querySelector("video")?.currentTime > 0,
        filmed: () => playing.querySelector(".filmed").hidden,
        title: () => title() && title() !== before.title,
        drawn: () => document.querySelector("[data-testid=stApp]").dataset.testScriptState === "notRunning"
            && !document.querySelector("[data-testid=stPlotlyChart]:not(:has(svg))")
            && !document.querySelector("[data-testid=stSkeleton]"),
    };
    window.laps = new Promise((resolve, reject) => addEventListener("pointerup", async ({ timeStamp }) => {
        const laps = [];
        for (const [name, argument] of conditions) {
            while (!tests[name](argument)) {
                if (performance.now() - timeStamp > 90000) return reject(new Error(`No ${name} came.`));
                await new Promise(wake => setTimeout(wake, 10));
            }
            laps.push((performance.now() - timeStamp) / 1000);
        }
        resolve(laps);
    }, { once: true, capture: true }));
}"""


def timed(page: Page, target: Locator, *conditions: str | tuple[str, int]) -> list[float]:
    """Click, and give the seconds until each of the stopwatch's conditions holds, in turn."""
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    assert box is not None
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
    page.wait_for_timeout(250)
    page.evaluate(STOPWATCH, [[name] if isinstance(name, str) else list(name) for name in conditions])
    page.mouse.down()
    page.mouse.up()
    laps: list[float] = page.evaluate("window.laps")
    return laps


def rest(page: Page) -> None:
    """Until no script, job or film is under way. A paused player leaves the cores to the next wait."""
    page.wait_for_timeout(300)
    page.locator("[data-testid=stApp][data-test-script-state=notRunning]").wait_for()
    page.locator(".player").wait_for()
    for busy in (page.get_by_test_id("stProgress"), page.locator(".player .filmed")):
        busy.first.wait_for(state="hidden", timeout=90_000)
    for pause in page.get_by_role("button", name="Pause", exact=True).all():
        pause.dispatch_event("click")


def fill(page: Page, key: str, text: object, *, choose: bool = False) -> None:
    (box := page.locator(f".st-key-{key} input")).click()
    box.fill(str(text))
    if choose:
        page.get_by_role("option").filter(has_text=str(text)).first.click()
    page.keyboard.press("Escape" if choose else "Enter")
    rest(page)


def choose_policy(page: Page, label: str) -> None:
    for clear in page.locator(".st-key-policies").get_by_role("button", name="Clear all").all():
        clear.click()
        rest(page)
    fill(page, "policies", label, choose=True)


def launches(page: Page, seeds: range) -> Iterator[float]:
    """New seeds each time, so that no episode is stored."""
    for seed in seeds:
        fill(page, "seed", seed)
        yield timed(page, page.get_by_role("button", name="Launch"), ("result", seed))[0]
        rest(page)


def clicks(page: Page, *conditions: str, repeats: int = REPEATS) -> Iterator[list[float]]:
    """On dots whose episodes have never been filmed."""
    dots = page.locator(".scatterlayer .trace").filter(has=page.locator(".point")).first.locator(".point")
    seeds = dots.evaluate_all("dots => dots.map(dot => dot.__data__.data[1])")
    shown = page.locator(".player figcaption").inner_text()
    for place in [place for place, seed in enumerate(seeds) if f"seed {seed} " not in shown][:repeats]:
        yield timed(page, dots.nth(place), *conditions)
        rest(page)


def page_changes(page: Page, names: tuple[str, ...]) -> dict[str, list[float]]:
    """The first round fills the caches and is not counted."""
    laps: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(1 + REPEATS):
        for name in names:
            link = page.get_by_test_id("stTopNavLink").filter(has_text=name).filter(visible=True)
            laps[name].append(timed(page, link, "title", "drawn")[1])
            page.wait_for_timeout(200)
    return {name: times[1:] for name, times in laps.items()}


def measure(page: Page) -> Iterator[tuple[str, list[float]]]:
    page.set_default_timeout(120_000)
    page.locator(".player video").wait_for()
    choose_policy(page, "ppo/Pendulum-v1_2 · 40k")
    list(launches(page, range(900, 901)))  # Warms the workers.
    yield (
        "launch to first result, 1 checkpoint",
        list(launches(page, range(1000, 1000 + 100 * REPEATS, 100))),
    )
    yield "click to playing video, Pendulum", [laps[0] for laps in clicks(page, "video")]

    for name, times in page_changes(page, (*PAGES[2:], *PAGES[:2])).items():
        yield f"page change to {name}, charts drawn", times

    choose_policy(page, "random")
    fill(page, "env", "HalfCheetah-v5", choose=True)
    fill(page, "episodes", 4)
    list(launches(page, range(1)))
    cheetah = list(clicks(page, "video", "filmed", repeats=2))
    yield "click to first frames playing, HalfCheetah", [laps[0] for laps in cheetah]
    yield "click to all 1,001 frames, HalfCheetah", [laps[1] for laps in cheetah]

    fill(page, "env", "The one it was trained on", choose=True)
    choose_policy(page, "The folder demo")
    yield "launch to first result, the whole demo folder", list(launches(page, range(5000, 5001)))


def main() -> None:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(
            # With no GPU, Chromium would composite on an emulated one, which takes most of a core.
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu-compositing"],
        )
        (script := Path(folder) / "empty.py").write_text(EMPTY_APP)
        with opened(browser, script) as (page, _, _):
            page.locator("h1").wait_for()
            empty = statistics.median(page_changes(page, ("Two", "One"))["Two"])
        print("| wait | median, s | slowest, s | of | x an empty app's page change |")
        print(f"|---|---|---|---|---|\n| an empty app's page change | {empty:.2f} | | {REPEATS} | 1 |")
        with opened(browser, APP_FOLDER / "app.py") as (page, _, _):
            for name, times in measure(page):
                median = statistics.median(times)
                figures = f"{median:.2f} | {max(times):.2f} | {len(times)} | {median / empty:.1f}"
                print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
