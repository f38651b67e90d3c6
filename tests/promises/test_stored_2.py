"""What format 2 added opens whole: the numbers in `info`, and the jobs that explain a score."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollscope
from rollscope.comparisons.api import RACE_JOB
from rollscope.comparisons.parting_job import PARTING_JOB
from rollscope.failures.api import BRANCH_JOB, FAILURES_JOB
from rollscope.robustness.api import STRESS_JOB
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.jobs import recent_jobs

FIXTURE = Path(__file__).with_name("workspace-2")


def rollouts():
    """FrozenLake's were stored in format 1 and filled in by a replay, so each is in two files."""
    found = {}
    for job in recent_jobs(ROLLOUT_JOB):
        for one in ROLLOUT_JOB.read(job):
            assert not one.measures.needs_replay
            steps = {name: np.ma.array(values).tolist() for name, values in one.episodes()[0].info.items()}
            found[one.id] = {"env": one.env, "metrics": one.metrics, "steps": steps}
    return found


def explanations():
    def newest(kind):
        return kind.read(recent_jobs(kind)[0])

    cells = rollscope.find_stress(recent_jobs(STRESS_JOB)[0].id).to_frame()
    return {
        "stress": cells["mean"].tolist(),
        "failures": newest(FAILURES_JOB).rollout.returns,
        "branches": [one.returns for one in newest(BRANCH_JOB).rollouts],
        "partings": [[one.seed, one.step] for one in newest(PARTING_JOB).states],
        "race": newest(RACE_JOB).to_frame()["episodes"].tolist(),
    }


@pytest.mark.parametrize("has_index", [True, False], ids=["as stored", "index rebuilt"])
def test_everything_reads_as_it_did(home, has_index):
    shutil.copytree(FIXTURE, home, ignore=None if has_index else shutil.ignore_patterns("index.sqlite"))
    recorded = json.loads(FIXTURE.with_suffix(".json").read_text(encoding="utf-8"))
    for reading in (rollouts, explanations):
        # As text, in which NaN equals NaN.
        assert json.dumps(reading(), sort_keys=True) == json.dumps(recorded[reading.__name__], sort_keys=True)
