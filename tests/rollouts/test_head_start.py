"""The dashboard scores the first of many checkpoints before it plans the rest."""

from dataclasses import replace

import pytest

from rollscope.rollouts import api
from rollscope.rollouts.api import ROLLOUT_JOB, can_resume, start_rollout, start_rollout_at_once

SOURCES, FEW = ("demo/runs/ppo/Pendulum-v1_1", "random"), {"episodes": 2, "max_steps": 5, "seed": 777}


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(api, "_PLANNED_IN_A_MOMENT", 2)


def test_it_ends_as_an_ordinary_launch_does():
    early, usual = (start(*SOURCES, **FEW).ended() for start in (start_rollout_at_once, start_rollout))
    assert (early.title, early.request, early.total) == (usual.title, usual.request, usual.total)
    assert early.result == {"ran": usual.total, "cached": 0} and usual.result["ran"] == 0


def test_one_that_stopped_before_all_were_planned_is_not_resumed_as_a_part(monkeypatch):
    def stop(*_, **__):
        raise api.UsageError("Stopped.")

    monkeypatch.setattr(api, "run_rollouts", stop)
    job = start_rollout_at_once(*SOURCES, **FEW).ended()
    assert len(ROLLOUT_JOB.read(job)) == 1 and not can_resume(replace(job, state="interrupted"))
