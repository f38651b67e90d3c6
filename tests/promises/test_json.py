"""Scripts rely on each command's JSON keys. To record an addition, run this with RECORD_KEYS=1."""

import json
import os
from pathlib import Path

import pytest

RECORD = Path(__file__).with_name("json_keys.json")
RUN, SET = "demo/runs/ppo/Pendulum-v1_1", "demo/imitation/Pendulum-v1_ppo.pkl"
AGENT, FEW = f"{RUN}/Pendulum-v1.zip", "--episodes 2"
LEVELS = "--low demo/hierarchy/low/point-low_s0 --high demo/hierarchy/high/point-maze-high_s0"
COMMANDS = {
    "scan": RUN,
    "rollout": f"{AGENT} {FEW}",
    "check": f"{AGENT} --reference random {FEW}",
    "failures": f"{RUN}/rl_model_4000_steps.zip {FEW}",
    "branch": f"{AGENT} --step 190 --tries 2",
    "diff": f"random {AGENT} --states 1 {FEW}",
    "best": f"{AGENT} random {FEW}",
    "stress": f"{AGENT} --vary action_delay=4 --episodes 5",
    "audit": f"demo/rewards/pendulum-trex.reward {SET}",
    "fit": f"trex {SET} --updates 2 --out r.reward",
    "bound": "chain.txt counts.txt",
    "compose": f"{LEVELS} {FEW}",
    "crossplay": f"demo/teams/MADDPG_spread demo/teams/CoachMADDPG_spread {FEW}",
    "compare": "demo/runs",
    "demos": f"--env CartPole-v1 --model random --demos d.pkl --valid-episodes 0 {FEW}",
    "convert": f"{SET} converted.pkl",
    "train": "ddpg --env spread --steps 100 --n-worlds 1 --n-evaluation-episodes 1 --out trained",
    "figures": f"{RUN} {FEW} --only best --out figures",
    "workspace": "",
}


def key_paths(content, path=""):
    if isinstance(content, list):
        return {found for one in content for found in key_paths(one, f"{path}[]")}
    if not isinstance(content, dict):
        return set()
    return {
        found for key in content for found in (f"{path}.{key}", *key_paths(content[key], f"{path}.{key}"))
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_every_recorded_key_is_still_there(name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chain.txt").write_text("1,0,-1\n0,1,-2\n0.6,0.8,-1\n" * 2000)
    (tmp_path / "counts.txt").write_text("1,2\n3,4\n")
    code, document, errors = command(name, *COMMANDS[name].split(), "--json")
    assert code == 0, errors
    recorded = json.loads(RECORD.read_text())
    if os.environ.get("RECORD_KEYS"):
        recorded[name] = sorted({*recorded.get(name, ()), *key_paths(document)})
        RECORD.write_text(json.dumps(recorded, indent=1) + "\n")
    # Only a workspace with results of its own lists any.
    wanted = {key for key in recorded[name] if not key.startswith(".results[]")}
    assert wanted and not wanted - key_paths(document)
