"""Commands that need no torch do not import it, nor do their workers."""

import os
import subprocess
import sys

from rollscope.cli.main import COMMANDS

PENDULUM = "demo/runs/ppo/Pendulum-v1_1"
AGENT, RIVAL = f"{PENDULUM}/Pendulum-v1.zip", "demo/runs/trpo/Pendulum-v1_1/Pendulum-v1.zip"
FEW = "--episodes 3 --workers 1"
LINES = [
    "scan demo/runs/ppo",
    f"rollout {AGENT} random {FEW}",
    f"watch {PENDULUM} --stop-after-idle 0.1 {FEW}",
    f"check {AGENT} --reference random {FEW}",
    f"diff {AGENT} {RIVAL} {FEW}",
    f"best {AGENT} {RIVAL} --workers 1",
    f"failures {AGENT} {FEW}",
    f"branch {RIVAL} --episode 5 --to {AGENT} --step 50 --tries 1 --workers 1",
    f"stress {AGENT} --vary action_delay=0,1 {FEW}",
    f"figures {AGENT} --only variation --out figures {FEW}",
    f"audit demo/rewards/pendulum-brex.reward {AGENT} {RIVAL} noop --export-counts counts {FEW}",
    "bound demo/rewards/pendulum-brex.reward COUNTS",
    "compare demo/runs/ppo",
    f"demos --model {AGENT} --episodes 2 --valid-episodes 0 --demos made.pkl",
    "convert made.pkl copy.pkl",
    f"report {AGENT} --out report.html {FEW}",
    f"crossplay demo/teams/MADDPG_spread demo/teams/DDPG_spread {FEW}",
    "workspace",
]
NEED_TORCH = {"fit", "train", "compose", "doctor"}
CHECKED_IN_THE_BROWSER = {"open"}
SCRIPT = """
import glob, sys
from rollscope.cli.main import main
for line in sys.argv[1:]:
    words = line.replace("COUNTS", " ".join(glob.glob("counts/*.txt"))).split()
    assert main(words) == 0, line
"""


def test_every_command_is_accounted_for():
    names = {command.__name__.removeprefix("add_") for command in COMMANDS}
    assert names == {line.split()[0] for line in LINES} | NEED_TORCH | CHECKED_IN_THE_BROWSER


def test_they_work_where_importing_torch_is_an_error(tmp_path):
    (trap := tmp_path / "trap" / "torch").mkdir(parents=True)
    marker = tmp_path / "imported"
    (trap / "__init__.py").write_text(f"open({str(marker)!r}, 'w').close()\nraise RuntimeError('torch')\n")
    environment = {**os.environ, "PYTHONPATH": str(trap.parent), "ROLLSCOPE_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *LINES], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert not marker.exists()


def test_help_imports_neither_numpy_nor_the_workspace():
    command = [sys.executable, "-X", "importtime", "-m", "rollscope", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "rollscope.cli.main" in imported
    assert not imported & {"numpy", "rollscope.workspace.home"}
