import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.errors import OverwriteError, UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.rewards.api.audits import bound_predictions, export_chain

RUN = "demo/runs/ppo/Pendulum-v1_1"
DEMOS = "demo/imitation/Pendulum-v1_ppo.pkl"


def upright(state, action, after):
    return state[0]


def test_a_function_is_audited_and_compared_like_any_reward():
    rollouts = rollscope.roll_out(RUN)[4:7]
    audit = rollscope.audit_reward(upright, *rollouts)
    assert audit.to_frame()["predicted"][0] == pytest.approx(
        rollouts[0].episodes()[0].observations[:-1, 0].sum(), rel=1e-5
    )
    assert audit.to_frame()["transform"].unique().tolist() == ["raw"]
    found = audit.distances("demo/rewards/pendulum-trex.reward").to_frame().query("first == 'True reward'")
    assert found["second"].tolist() == ["pendulum-trex", "upright"]
    assert found["distance"].between(0.01, 0.3).all()


def test_the_demo_holds_a_gamed_reward_and_a_sound_one():
    gamed, sound = (
        rollscope.audit_reward(
            f"demo/rewards/{reward}.reward", f"demo/rewards/ppo-on/{agent}", rollout=options
        ).details.gaming
        for reward, agent, options in (
            ("acrobot-trex", "acrobot-trex", {"episodes": 10, "mode": "sample"}),
            ("pendulum-trex", "trex", {}),
        )
    )
    early, late = gamed.parting
    assert gamed.predicted[late].value > gamed.predicted[early].value
    assert gamed.true[late].value < gamed.true[early].value
    assert sound.parting is None


def test_stored_predictions_keep_reward_uncertainty_apart_from_episode_noise(tmp_path):
    for name, predicted, true in (("weak", [0, 10, 2, 12], [0, 0]), ("good", [4, 18, 8, 22], [5, 7])):
        np.savetxt(tmp_path / f"{name}_pred.txt", predicted)
        np.savetxt(tmp_path / f"{name}_true.txt", true)
    files = [tmp_path / f"{name}_pred.txt" for name in ("good", "weak", "absent")]
    bounds = bound_predictions(*files, relative=True, alpha=0.5)
    good = bounds.to_frame().iloc[0]
    assert (good["mean"], good["var"], good["cvar"], good["reward_sd"]) == (7, 9, 5, 2)
    assert good["episode_sd"] == pytest.approx(8**0.5)
    assert len(bounds.errors) == 1


def test_an_opened_reward_pays_an_env_what_it_predicts():
    reward = rollscope.load_reward("demo/rewards/pendulum-trex.reward", transform="sigmoid")
    env = rollscope.LearnedReward(gym.make("Pendulum-v1"), reward)
    state, action = env.reset(seed=0)[0], np.zeros(1, dtype=np.float32)
    after, *_, info = env.step(action)
    assert info["predicted_reward"] == pytest.approx(reward(state[None], action[None], after[None])[0])
    assert 0 < info["predicted_reward"] < 1


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda audit: audit.plot("scatter"), "'scatter'.*agreement, length"),
        (lambda audit: audit.plot("against"), "`rival`"),
        (lambda audit: audit.plot("attention", step=200), "step 200.*199"),
        (lambda audit: audit.watch(-1), "episode -1.*19"),
        (lambda audit: audit.bounds(), "upright.*ensemble"),
    ],
)
def test_a_view_that_does_not_exist_names_those_that_do(misuse, message):
    with pytest.raises(rollscope.RollscopeError, match=message):
        misuse(rollscope.audit_reward(upright, rollscope.roll_out(f"{RUN}/Pendulum-v1.zip")))


def test_chains_that_have_not_mixed_give_no_bound(tmp_path):
    stuck = Path(__file__).parents[1] / "promises/workspace-1/rewards/brex.reward"
    audit = rollscope.audit_reward(stuck, DEMOS)
    assert rollscope.load_reward(stuck).to_frame("chains")["r_hat"][0] == pytest.approx(1.99, abs=0.01)
    counts = audit.export_counts(tmp_path)
    for attempt in (
        audit.bounds,
        lambda: rollscope.audit_reward("demo/rewards/pendulum-brex.reward", DEMOS).bounds(audit),
        lambda: rollscope.bound_counts(stuck, *counts),
        lambda: export_chain(stuck, tmp_path / "chain.txt"),
    ):
        with pytest.raises(UsageError, match=r"brex.*1\.99.*--chain-steps"):
            attempt()
    assert not (tmp_path / "chain.txt").exists()


@pytest.fixture
def tilde(tmp_path, monkeypatch):
    """A folder in the current one, whose name looks like the home of a user who does not exist."""
    monkeypatch.chdir(tmp_path)
    (folder := Path("~no-such-user")).mkdir()
    return folder


def test_a_reward_opens_from_a_folder_with_a_tilde(tilde):
    shutil.copy(DEMO_FOLDER / "rewards/pendulum-trex.reward", tilde / "mine.reward")
    assert rollscope.load_reward(tilde / "mine.reward").env == "Pendulum-v1"


def test_counts_and_chains_are_written_to_a_folder_with_a_tilde(tilde):
    brex = "demo/rewards/pendulum-brex.reward"
    audit = rollscope.audit_reward(brex, DEMOS)
    written = [*audit.export_counts(tilde), export_chain(brex, tilde / "chain.txt")]
    assert sorted(written) == sorted(tilde.absolute().iterdir())


def test_a_fit_looks_for_its_file_in_a_folder_with_a_tilde(tilde):
    (tilde / "thesis.tex").write_text("mine")
    with pytest.raises(OverwriteError, match=r"/~no-such-user/thesis\.tex"):
        rollscope.fit_reward("trex", RUN, out=tilde / "thesis.tex")
