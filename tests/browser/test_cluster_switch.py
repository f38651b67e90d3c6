import pytest
from playwright.sync_api import expect

from tests.browser.driving import choose, headline, serve, settle
from tests.cluster.loopback import loopback_cluster


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_switch_decides_where_a_launch_runs(page, tmp_path):
    pytest.importorskip("distributed")

    def launch(episodes):
        page.locator(".st-key-episodes input").fill(str(episodes))
        page.keyboard.press("Enter")
        settle(page)
        page.get_by_role("button", name="Launch").click()

    page.route("**/films/**", lambda route: route.abort())
    with (
        loopback_cluster(tmp_path) as cluster,
        serve(tmp_path / "home", "--cluster", cluster.address) as server,
    ):
        page.goto(f"{server.address}/rollouts")
        choose(page, "policies", "ppo/CartPole-v1_1 · 3k")
        page.get_by_text("More options").click()
        page.get_by_text("Run on the cluster").click()
        launch(23)  # The cluster has no worker yet, so only this computer can finish it.
        expect(headline(page)).to_contain_text("23 episodes", timeout=200_000)

        cluster.add_worker("--no-nanny")
        page.get_by_text("Run on the cluster").click()
        launch(27)
        expect(headline(page)).to_contain_text("27 episodes", timeout=200_000)
        assert list(tmp_path.rglob("rl_model_3000_steps.zip"))
