"""Running Rollscope as a process of its own, and looking at what it leaves."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from rollscope.rollouts.api import ROLLOUT_JOB, find_rollout
from rollscope.workspace.jobs import recent_jobs
from rollscope.workspace.payloads import read_episodes

ENVS = str(Path(__file__).with_name("envs.py"))
OWN = {"imports": ["tests.faults.envs"]}


def wait_for(condition, seconds=200, every=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(every)
    return found


@contextmanager
def running(folder, *arguments, program=("-m", "rollscope")):
    """All that it starts inherits `folder` as its current one, which is how `processes_in` finds orphans."""
    folder.mkdir(exist_ok=True)
    command = [sys.executable, *program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            yield process
        finally:
            for left in processes_in(folder):
                with suppress(psutil.Error):
                    left.kill()


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def names_in(folder):
    names = []
    for process in processes_in(folder):
        with suppress(psutil.Error):
            names.append(process.name())
    return " ".join(names)


def workers_in(folder):
    """A worker leads a process group of its own."""
    found = []
    for process in processes_in(folder):
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) == process.pid:
                found.append(process)
    return found


def rollout_command(env, episodes, **env_kwargs):
    options = ("--env", env, "--episodes", episodes, "--env-kwargs", json.dumps(env_kwargs))
    return ("rollout", "random", *options, "--workers", 2, "--import", ENVS, "--json")


def output_of(process):
    out, err = process.communicate(timeout=200)
    assert process.returncode == 0, err
    return json.loads(out)


def stored_returns():
    """By seed, of the newest job's one rollout."""
    if not (jobs := recent_jobs(ROLLOUT_JOB)):
        return {}
    rollout = find_rollout(jobs[0].request["rollouts"][0])
    return dict(zip(rollout.seeds, rollout.returns, strict=True))


def seeds_on_disk(home):
    """With repeats, if an episode was run and stored twice."""
    payloads = (home / "episodes").glob("*/[!.]*.npz")
    return sorted(episode.seed for path in payloads for episode in read_episodes(path))
