"""Logs as people published them, against the values in the corpus's README."""

import pytest

from rollscope import RollscopeError, compare, roll_out

LAST_POINTS = {
    "td3-curves": {"Hopper-v1": 3390.8, "HalfCheetah-v1": 9566.6},
    "tdmpc": {"cheetah-run": 813.8, "hopper-hop": 324.6, "walker-run": 819.8},
}


@pytest.mark.parametrize("folder", LAST_POINTS)
def test_the_last_points_are_the_published_ones(corpus, folder):
    comparison = compare(corpus / "wild" / folder, aggregate="last", statistic="mean")
    assert {cell["task"]: round(cell["estimate"], 1) for cell in comparison.cells} == LAST_POINTS[folder]


@pytest.mark.parametrize(
    ("folder", "runs", "algorithms", "tasks"),
    [
        ("ppo-pytorch", 6, 1, 2),
        ("td3-curves", 20, 1, 2),
        ("tdmpc", 15, 1, 3),
        ("dreamer", 100, 1, 20),
        ("tianshou", 8, 8, 2),
    ],
)
def test_every_subfolder_and_file_reads_as_it_does_in_the_whole(corpus, folder, runs, algorithms, tasks):
    def read(path):
        return {
            (run["path"], run["algorithm"], run["task"], run["seed"], run["score"])
            for run in compare(path).runs
        }

    whole = read(root := corpus / "wild" / folder)
    assert [len({run[at] for run in whole}) for at in (1, 2)] == [algorithms, tasks]
    assert len(whole) == runs
    for path in root.rglob("*"):
        own = {
            run
            for run in whole
            if f"{run[0]}/".startswith(f"{path.parent if 'tfevents' in path.name else path}/")
        }
        if own:
            assert read(path) == own
        else:
            with pytest.raises(RollscopeError):
                read(path)


def test_an_agent_that_was_saved_untrained_differs_from_its_events(corpus):
    proof = roll_out(corpus / "wild/tianshou/log/CartPole-v1/ppo/policy.pth", workers=1)[0].proof
    assert (proof.verdict, proof.logged.value, proof.logged.low) == ("differs", 500, None)
    assert "10.1" in proof.causes[-1]
