"""SIGKILL at a random moment: nothing is left running, lost or counted twice."""

import random
import shutil
import signal
import socket
import time
from contextlib import suppress

import psutil
import pytest

from rollscope.files import DEMO_FOLDER
from rollscope.rollouts.api import ROLLOUT_JOB, can_resume
from rollscope.workspace.jobs import recent_jobs
from tests.faults.processes import (
    ENVS,
    names_in,
    output_of,
    processes_in,
    rollout_command,
    running,
    seeds_on_disk,
    stored_returns,
    wait_for,
    workers_in,
)

VICTIMS = ("command", "worker", "server")
# The dashboard's server, with the job that its Launch button would start.
SERVER = """
import sys, rollscope
from rollscope.cli.main import main
rollscope.start_rollout("random", env="{env}", episodes={episodes}, env_kwargs={{"pause": {pause}}},
                        imports=[sys.argv[1]], workers=2)
main(["open", sys.argv[2], "--no-browser", "--port", sys.argv[3]])
"""


def server(folder, env, episodes, pause):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = SERVER.format(env=env, episodes=episodes, pause=pause)
    # On a folder of the user's, so that the demo's results are not copied in.
    (runs := folder.with_name("runs")).mkdir()
    shutil.copy(DEMO_FOLDER / "runs" / "ppo" / "CartPole-v1_1" / "CartPole-v1.zip", runs)
    return running(folder, ENVS, runs, port, program=("-c", script))


def is_listening(process):
    assert process.poll() is None, process.stderr.read()
    return any(one.status == psutil.CONN_LISTEN for one in psutil.Process(process.pid).net_connections())


def kill_and_resume(victim, seed, home, folder, unbroken, *, from_launch=False):
    rng = random.Random(seed)
    env, episodes, pause = ("Filmed-v0", 12, 0.15) if victim == "server" else ("Dice-v0", 100, 0.012)
    # Filmed always runs in order. Dice does with every other seed.
    in_order = {"in_order": True} if victim != "server" and seed % 2 else {}
    command = rollout_command(env, episodes, pause=pause, **in_order)
    with server(folder, env, episodes, pause) if victim == "server" else running(folder, *command) as process:
        if from_launch:
            time.sleep(rng.uniform(0, 1.5))
        else:
            moment = rng.randrange(1, episodes // 2)
            wait_for(
                lambda: len(stored_returns()) >= moment and (victim != "server" or is_listening(process))
            )
            time.sleep(rng.uniform(0, 0.1))
        before = stored_returns()
        print(f"{victim} killed at {len(before)} of {episodes}, among: {names_in(folder)}")
        if victim == "worker":
            for worker in wait_for(lambda: workers_in(folder)):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
            result = output_of(process)
        else:
            process.kill()
            process.wait()
        wait_for(lambda: not processes_in(folder), seconds=30)

    kept = stored_returns()
    assert before.items() <= kept.items()
    if victim != "worker":
        assert all(job.state == "done" or can_resume(job) for job in recent_jobs(ROLLOUT_JOB))
        on_disk = seeds_on_disk(home)
        with running(folder, *command) as process:
            result = output_of(process)
        assert result["episodes_run"] == episodes - len(on_disk)
    assert result["rollouts"][0]["returns"] == unbroken[:episodes]
    assert seeds_on_disk(home) == list(range(episodes))


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_kill_changes_no_number(victim, unbroken, home, tmp_path):
    kill_and_resume(victim, 0, home, tmp_path / "cwd", unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 51))
def test_fifty_kills(seed, unbroken, home, tmp_path):
    kill_and_resume(VICTIMS[seed % 3], seed, home, tmp_path / "cwd", unbroken, from_launch=seed % 4 == 0)


def test_a_worker_stuck_in_c_ends_with_its_killed_command(home, tmp_path):
    flag, folder = tmp_path / "flag", tmp_path / "cwd"
    with running(folder, *rollout_command("Broken-v0", 8, fault="hang", flag=str(flag))) as process:
        stuck = int(wait_for(lambda: flag.exists() and flag.read_text()))
        assert stuck in [worker.pid for worker in workers_in(folder)]
        process.kill()
        wait_for(lambda: not processes_in(folder), seconds=30)
    assert recent_jobs(ROLLOUT_JOB)[0].state == "interrupted"


def test_a_terminated_server_ends_quietly_with_its_workers_and_their_ffmpeg(home, tmp_path):
    with server(folder := tmp_path / "cwd", "Filmed-v0", 400, pause=0.1) as process:
        wait_for(lambda: is_listening(process))
        wait_for(lambda: "ffmpeg" in names_in(folder))
        process.send_signal(signal.SIGTERM)
        _, said = process.communicate(timeout=60)
        wait_for(lambda: not processes_in(folder), seconds=30)
    assert "leaked" not in said and "Traceback" not in said
    assert recent_jobs(ROLLOUT_JOB)[0].state == "interrupted"
