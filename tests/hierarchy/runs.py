"""Run folders for tests: copies of the demo's, and bot_transfer runs with weights set by hand."""

import base64
import io
import json
import pickle
import shutil
import zipfile

import numpy as np
from gymnasium.spaces import Box

from rollscope.files import DEMO_FOLDER

RAIL = "tests.hierarchy.rail"
POINT_LOW = "demo/hierarchy/low/point-low_s0"
MAZE_HIGH = "demo/hierarchy/high/point-maze-high_s0"
WAYPOINT_HIGH = "demo/hierarchy/high/point-waypoints-high_s0"


def copy_run(source, target, **changes):
    shutil.copytree(DEMO_FOLDER.parent / source, target)
    description = json.loads((target / "level.json").read_text()) | {"partners": {}} | changes
    (target / "level.json").write_text(json.dumps(description))
    return target


def bot_transfer_run(folder, env, *, kernel, bias, limit=1.0, **params):
    """A Stable-Baselines 2 SAC actor that gives `limit * tanh(observation @ kernel + bias)`."""
    kernel = np.array(kernel, dtype=np.float32)
    inputs, outputs = kernel.shape
    # relu(x) - relu(-x) is x.
    weights = {
        "fc0/kernel": np.hstack([np.eye(inputs), -np.eye(inputs)]),
        "fc0/bias": np.zeros(2 * inputs),
        "dense/kernel": np.vstack([kernel, -kernel]),
        "dense/bias": np.array(bias),
        "dense_1/kernel": np.zeros((2 * inputs, outputs)),
        "dense_1/bias": np.zeros(outputs),
    }
    parameters = io.BytesIO()
    np.savez(parameters, **{f"model/pi/{name}:0": value.astype("f4") for name, value in weights.items()})
    data = {
        "target_entropy": -2,
        "policy": {"__module__": "stable_baselines.sac.policies"},
        "observation_space": _box(inputs, np.inf),
        "action_space": _box(outputs, limit),
    }
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "best_model.zip", "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("parameters", parameters.getvalue())
    content = {"alg": "SAC", "env": env, "seed": 0, "env_args": {}, "env_wrapper_args": {}, **params}
    (folder / "params.json").write_text(json.dumps(content))
    return folder


def _box(size, limit):
    return {":serialized:": base64.b64encode(pickle.dumps(Box(-limit, limit, (size,)))).decode()}
