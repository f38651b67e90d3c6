"""Ten tabs and two commands on one workspace at once."""

import pytest
from playwright.sync_api import expect

from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.jobs import recent_jobs
from tests.browser.driving import serve
from tests.faults.processes import output_of, rollout_command, running

PAGES = ("rollouts", "library") * 5


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_ten_tabs_follow_two_commands(browser, home, tmp_path):
    with serve(home) as server, browser.new_context() as context:
        # Ten playing films would only test the processor.
        context.route("**/films/**", lambda route: route.abort())
        tabs = [context.new_page() for _ in PAGES]
        with (
            running(tmp_path / "a", *rollout_command("Dice-v0", 200, pause=0.05)) as first,
            running(tmp_path / "b", *rollout_command("Dice-v0", 200, pause=0.05)) as second,
        ):
            for tab, name in zip(tabs, PAGES, strict=True):
                tab.goto(f"{server.address}/{name}", wait_until="commit", timeout=120_000)
            returns = [output_of(command)["rollouts"][0]["returns"] for command in (first, second)]
        assert returns[0] == returns[1] and len(returns[0]) == 200
        for tab, name in zip(tabs, PAGES, strict=True):
            said = "200 episodes" if name == "rollouts" else "checkpoints"
            expect(tab.locator(".rollscope-headline")).to_contain_text(said, timeout=240_000)
            assert not tab.get_by_test_id("stException").count()
    assert [job.state for job in recent_jobs(ROLLOUT_JOB) if not job.from_demo] == ["done", "done"]
