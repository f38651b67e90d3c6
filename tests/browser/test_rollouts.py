import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.driving import (
    choose,
    click_point,
    fill,
    headline,
    one_step,
    serve,
    settle,
    wait_until_playing,
    widget,
)
from tests.faults.processes import wait_for


def add_folder(page, app, folder):
    page.goto(f"{app}/library")
    fill(widget(page, "folder").locator("input"), folder)


def launch(page):
    page.get_by_role("button", name="Launch").click()


def test_the_demo_opens_on_results_and_a_click_plays_that_episode(app, page):
    page.goto(app)
    # Another test may have launched a newer job.
    choose(page, "job", "on Pendulum-v1 · demo")
    expect(headline(page)).to_contain_text("ppo/Pendulum-v1_1 · 40k")
    settle(page)
    caption = page.locator(".player figcaption")
    opening, address = caption.text_content(), page.url
    dots = page.locator(".scatterlayer .trace").filter(has=page.locator(".point")).first.locator(".point")
    dots.first.wait_for()
    lowest = dots.evaluate_all("dots => dots.map(dot => dot.__data__).reduce((a, b) => a.y < b.y ? a : b).i")
    rollout, seed = dots.nth(lowest).evaluate("dot => dot.__data__.data")
    with one_step(page):
        click_point(page, dots.nth(lowest))
    expect(page).to_have_url(re.compile(f"job=.*watch={rollout}&episode={seed}"))
    expect(caption).to_contain_text(f"seed {seed} ")
    with one_step(page):
        choose(page, "job", "on CartPole-v1 · demo")
    expect(headline(page)).to_contain_text("on CartPole-v1")
    assert "watch" not in page.url
    page.go_back()
    expect(caption).to_contain_text(f"seed {seed} ")
    expect(widget(page, "job").locator("input")).to_have_value(re.compile("Pendulum-v1"))
    page.go_back()
    expect(caption).to_have_text(opening)
    assert page.url == address
    page.go_forward()
    expect(caption).to_contain_text(f"seed {seed} ")
    wait_until_playing(page)

    page.locator(".player .scrub").fill("120")
    page.get_by_role("button", name="One step forward").click()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".player .counter")).to_have_text("122 / 200")
    video = page.locator(".player video")
    assert video.evaluate("video => [video.paused, Math.floor(video.currentTime * 30)]") == [True, 122]
    assert page.locator(".player .cursor").first.evaluate("cursor => cursor.style.left") == "61%"
    page.locator(".player .speed").select_option("0.25")
    page.get_by_role("button", name="Play", exact=True).click()
    wait_until_playing(page)
    assert video.evaluate("video => video.playbackRate") == 0.25

    page.get_by_role("button", name="Compare").click()
    choose(page, "beside", "random")
    wait_until_playing(page, videos=2)
    expect(page.locator(".player figcaption").last).to_contain_text(f"randomseed {seed} ")
    settle(page)
    headline(page).click()
    page.get_by_role("button", name="Save").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="GIF").click()
    with Image.open(download.value.path()) as gif:
        assert gif.n_frames == 201 and gif.width > gif.height


def test_the_library_leads_to_a_launch_and_back_and_the_form_keeps_its_numbers(app, page):
    page.goto(f"{app}/library?in=demo")
    with one_step(page):
        fill(page.get_by_placeholder("Search"), "ppo CartPole-v1_1 rl_model_3000")
    expect(page.get_by_role("button", name="Roll out 1 checkpoint")).to_be_visible()
    with one_step(page):
        page.get_by_role("button", name="With options").click()
    expect(widget(page, "policies")).to_contain_text("ppo/CartPole-v1_1 · 3k")
    fill(widget(page, "episodes").locator("input"), 3)
    with one_step(page):
        launch(page)
    expect(headline(page)).to_contain_text("3 episodes) on CartPole-v1")
    page.go_back()
    expect(headline(page)).not_to_contain_text("3 episodes")
    page.go_back()
    expect(page.get_by_placeholder("Search")).to_have_value(re.compile("^ppo"))
    page.get_by_role("link", name="Rollouts").click()
    expect(widget(page, "episodes").locator("input")).to_have_value("3")


@pytest.mark.slow
def test_a_job_survives_a_reload_shows_in_a_second_tab_and_can_be_cancelled(app, page):
    page.goto(f"{app}/rollouts")
    choose(page, "policies", "noop")
    choose(page, "env", "Acrobot-v1")
    fill(widget(page, "episodes").locator("input"), 0)
    launch(page)
    expect(page.get_by_test_id("stAlert")).to_contain_text("is 0.")
    fill(widget(page, "episodes").locator("input"), 100_000)
    launch(page)
    expect(headline(page)).to_contain_text("noop scores")
    page.reload()
    second = page.context.new_page()
    second.goto(f"{app}/rollouts")
    for tab in (page, second):
        expect(tab.get_by_test_id("stProgress")).to_contain_text("of 100,000")
    second.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("This job was cancelled")).to_be_visible()


@pytest.mark.slow
def test_published_agents_go_from_the_library_to_the_player(app, page, corpus, tmp_path):
    for name in ("ppo/CartPole-v1_1", "sac/Pendulum-v1_1"):
        shutil.copytree(corpus / "zoo" / name, tmp_path / "published" / f"zoo-{name}")
    add_folder(page, app, tmp_path / "nowhere")
    expect(page.get_by_test_id("stAlert")).to_contain_text("does not exist")
    fill(widget(page, "folder").locator("input"), tmp_path / "published")
    expect(page.get_by_role("button", name="Roll out all 2 checkpoints")).to_be_visible()
    page.get_by_role("button", name="With options").click()
    expect(page.locator(".st-key-policies")).to_contain_text("The folder published")
    launch(page)
    expect(headline(page)).to_contain_text(re.compile(r"scores 500 .* 20 episodes\) on CartPole-v1"))
    # The player moves to the median episode when the job ends.
    expect(page.get_by_test_id("stProgress")).to_have_count(0)
    settle(page)
    wait_until_playing(page)
    widget(page, "shown_env").get_by_text("Pendulum-v1").click()
    expect(headline(page)).to_contain_text(re.compile(r"scores -143 .* 20 episodes\) on Pendulum-v1"))
    expect(page.get_by_text("matches").first).to_be_visible()
    expect(page.locator(".player figcaption")).to_contain_text("zoo-sac")
    wait_until_playing(page)


@pytest.mark.slow
def test_a_question_from_the_library_is_answered_with_one_click(app, page, corpus, tmp_path):
    shutil.copytree(corpus / "wild/tianshou/log/Pendulum-v1/td3", tmp_path / "Pendulum-v1")
    add_folder(page, app, tmp_path / "Pendulum-v1")
    page.get_by_role("button", name="Roll out 1 checkpoint").click()
    page.get_by_role("button", name="clip(bound × tanh(y))").click()
    expect(headline(page)).to_contain_text("scores -631 ")
    choose(page, "policies", "policy.pth")
    page.get_by_text("How the weights are read").click()
    choose(page, "action_scale", "To the env's bounds")
    expect(page.get_by_text("In use: action scale bounds")).to_be_visible()
    launch(page)
    expect(headline(page)).to_contain_text("scores -601 ")


@pytest.mark.slow
def test_an_export_takes_only_the_parts_of_a_reading_that_its_graph_leaves_open(app, page, tmp_path):
    (folder := tmp_path / "Pendulum-v1").mkdir()
    shutil.copy(Path(__file__).parents[1] / "formats/checkpoints/exported/sac.frozen.pt", folder)
    add_folder(page, app, folder)
    page.get_by_role("button", name="With options").click()
    page.get_by_text("How the weights are read").click()
    choose(page, "action_scale", "To the env's bounds")
    expect(page.get_by_text("In use: action scale bounds")).to_be_visible()
    expect(page.get_by_text("Activation", exact=True)).to_have_count(0)
    launch(page)
    expect(headline(page)).to_contain_text("scores -")


def test_ctrl_c_stops_the_server_and_its_workers_mid_job(page, tmp_path):
    with serve(tmp_path, "--import", "tests.tiny_envs") as server:
        page.route("**/films/**", lambda route: route.abort())
        page.goto(server.address)
        choose(page, "policies", "noop")
        choose(page, "env", "TinySlow-v0")
        fill(widget(page, "episodes").locator("input"), 100_000)
        launch(page)
        expect(headline(page)).to_contain_text("noop scores")
        process = psutil.Process(server.process.pid)
        family = [process, *process.children(recursive=True)]
        assert not any("libtorch" in mapping.path for mapping in process.memory_maps())
        assert {link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"} == {
            "127.0.0.1"
        }
        os.killpg(server.process.pid, signal.SIGINT)
        # The job would take ten minutes. How fast it stops is measured in benchmarks/startup.py.
        server.process.wait(120)
        wait_for(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in family))
