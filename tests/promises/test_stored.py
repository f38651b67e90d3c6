"""What a release stored opens whole, although the folders that it came from are gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollscope
from rollscope.hierarchy.api import SWEEP_JOB, TRANSFER_JOB
from rollscope.imitation.options import TrialOptions
from rollscope.report.api import REPORT_JOB, board_titled, boards
from rollscope.report.document import read_board
from rollscope.rewards.api.episodes import gather_episodes
from rollscope.rewards.auditing.scores import read_scores, score_set
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.options import RewardSpec
from rollscope.rollouts.api import ROLLOUT_JOB, WATCH_JOB, can_resume
from rollscope.rollouts.proof import OUTDATED
from rollscope.seeds.api import _CORRECTIONS
from rollscope.teams.api import CROSSPLAY_JOB, TEAMS_JOB
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import recent_jobs

FIXTURE = Path(__file__).with_name("workspace-1")
RECORDED = FIXTURE.with_suffix(".json")
EVALUATION = "seeds.evaluation.v1.bdd59fae7e61be1e7c6f77f9"
UNFINISHED = {"env": "gather", "steps": 1200, "n_worlds": 2, "episodes_per_save": 2, "batch_size": 16}
UNFINISHED |= {"hidden_dim": 8, "warmup": 1, "n_evaluation_episodes": 1}


def rows(frame, *columns):
    return frame[list(columns)].round(3).to_numpy().tolist()


def results(root):
    """Everything in the index, and the episodes that it names."""
    workspace, found = open_workspace(), {}
    for job in recent_jobs():
        for rollout in map(rollscope.find_rollout, job.request.get("rollouts", ())):
            episodes = rollout.episodes()
            found[rollout.id] = {
                "about": [job.title, job.state, rollout.name, rollout.env, rollout.actions, rollout.seeds],
                "returns": rollout.returns,
                "sums": [round(float(np.abs(one.observations).sum(dtype=float)), 2) for one in episodes],
                "signals": sorted(episodes[0].signals),
            }
    return {
        "rollouts": found,
        "folders": list(map(str, workspace.catalog.folders())),
        "film cap": workspace.films.cap,
    }


def jobs(root):
    return [
        [job.kind, job.title, job.state, sorted(open_workspace().jobs.metrics(job.id))]
        for job in recent_jobs()
    ]


def sweeps(root):
    found = {job.kind: SWEEP_JOB.job(job.id).results() for job in recent_jobs(SWEEP_JOB, TRANSFER_JOB)}
    [pair] = found["sweep"].cells[0].pairs
    return {
        "cells": {
            kind: [
                [one.label, one.low, one.high, one.task, one.success_rate, one.error] for one in sweep.cells
            ]
            for kind, sweep in found.items()
        },
        "episodes": rows(pair.to_frame(), "seed", "return", "success"),
        "tracking": pair.to_frame("tracking").iloc[:, 1].tolist(),
        "settings": pair.to_frame("settings")["value"].tolist(),
        "culprit": pair.culprit,
        "has a field of subgoals": bool(pair.plot().data),
    }


def teams(root):
    mixed = CROSSPLAY_JOB.job(recent_jobs(CROSSPLAY_JOB)[0].id).results()
    scored = TEAMS_JOB.job(recent_jobs(TEAMS_JOB)[0].id).results()
    return {
        "cells": rows(mixed.to_frame(), "host", "guest", "mean", "episodes"),
        "scores": rows(scored.to_frame(), "algorithm", "mean"),
        "notes": [note for note in (*mixed.notes, *scored.notes) if OUTDATED not in note],
    }


def watch(root):
    [job] = [job for job in recent_jobs(ROLLOUT_JOB) if "watch" in job.request]
    updates = [[[one.name, one.returns] for one in update] for update in WATCH_JOB.job(job.id).updates()]
    return {"folder": job.request["watch"]["folder"], "updates": updates}


def trial(root):
    clone = rollscope.load_imitator(root / "training" / "bc" / "bc" / "Pendulum-v1_0")
    played = clone.trial_of(clone.latest_trial(TrialOptions(episodes=2, max_steps=5)))
    return {role: rollout.returns for role, rollout in played.rollouts.items()}


def seeds(root):
    """A run's fresh episodes, and the names that the user corrected."""
    settings = open_workspace().settings
    return {
        "evaluated": [rollscope.find_rollout(one).returns for one in settings.get(EVALUATION)],
        "corrections": settings.get(_CORRECTIONS),
    }


def rewards(root):
    """The returns that each kind of reward predicts, its heads, and the scores that were kept."""
    episodes, found = gather_episodes([root / "demos" / "pendulum.pkl"]).sets[0], {}
    for path in root.rglob("*.reward"):
        reward = open_reward(RewardSpec(source=str(path)))
        kept = read_scores(root, reward, episodes)
        found[path.name] = {
            "predicted": [round(float(one.rewards.sum()), 1) for one in score_set(reward, episodes).scores],
            "kept": kept and [round(float(one.rewards.sum()), 1) for one in kept.scores],
            "heads": [reward.uncertainty, 0 if reward.sample_heads is None else len(reward.sample_heads)],
        }
    return found


def folder_board(root):
    [job] = recent_jobs(REPORT_JOB)
    document = read_board(boards().get(job.request["board"]))
    return {"pins": [[one.kind, one.title] for one in document.sections], "problems": document.problems}


def board(root):
    report = rollscope.write_report(board="Lab meeting", out=root / "board.html")
    page = report.path.read_text(encoding="utf-8")
    notes = [pin.note for pin in board_titled("Lab meeting").pins]
    assert not report.errors and all(note in page for note in notes)
    return {"titles": list(report.titles), "notes": notes, "has films": "AAAAIGZ0eXBpc29t" in page}


def files(root):
    demos = rollscope.open_demos(root / "demos" / "pendulum.pkl")
    audit = rollscope.audit_reward(root / "rewards" / "pendulum.reward", demos.path)
    runs = [run for folder in (root / "training").iterdir() for run in rollscope.load_training(folder)]
    return {
        "demonstrations": [len(demos), [round(float(value), 2) for value in demos.returns]],
        "predicted": audit.to_frame()["predicted"].round(2).tolist(),
        "runs": sorted([Path(run.path).name, run.state, sorted(run.curves())] for run in runs),
        "listed": sorted(
            [item.kind, item.format, item.problem] for item in rollscope.scan(root / "training")
        ),
    }


def scores(root):
    """Short episodes of each kind of policy that Rollscope trains."""
    policies = [root / "training" / name for name in ("bc", "team", "airl")]
    played = [rollscope.roll_out(one, episodes=1, max_steps=5)[0] for one in policies]
    sweep = rollscope.compose(root / "training" / "low", "demo/hierarchy/high/point-maze-high_s0", episodes=1)
    return {"returns": [round(one.returns[0], 2) for one in played], "composed": sweep.cells[0].seeds}


# `scores` adds jobs of its own, so it comes last.
READINGS = (results, jobs, sweeps, teams, watch, trial, seeds, rewards, folder_board, board, files, scores)


@pytest.fixture
def stored(home):
    shutil.copytree(FIXTURE, home)
    return home


def recorded(name):
    return json.loads(RECORDED.read_text(encoding="utf-8"))[name]


def test_everything_reads_as_it_did(stored):
    for reading in READINGS:
        assert reading(stored) == recorded(reading.__name__), reading.__name__
    [run] = rollscope.train("maddpg", out=stored / "training" / "unfinished", **UNFINISHED)
    assert run.error is None and "Carrying on from episode" in (Path(run.path) / "logger.out").read_text()


def test_an_earlier_engines_episodes_are_marked_and_never_reused(stored):
    rollouts = [rollscope.find_rollout(one) for one in recorded("results")["rollouts"]]
    assert all(OUTDATED in one.notes for one in rollouts)
    assert not any(map(can_resume, recent_jobs()))
    old = next(one for one in rollouts if one.policy == "random")
    spec = old.record.spec
    again = rollscope.roll_out("random", env=old.env, episodes=len(old.seeds), max_steps=spec.max_steps)[0]
    assert again.record.key != old.record.key and not set(again.notes) & {OUTDATED}


def test_the_index_is_rebuilt_from_its_files(stored):
    (stored / "index.sqlite").unlink()
    for reading in (results, jobs, sweeps, teams, watch, trial, seeds):
        assert reading(stored) == recorded(reading.__name__), reading.__name__
