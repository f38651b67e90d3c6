"""Writes small training logs for the tests of seed scores."""

import json
import pickle

import numpy as np
import pandas as pd


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def monitor(folder, returns, *, length=10, env="Hopper-v4", name="0.monitor.csv", start=0.0):
    rows = "".join(f"{value},{length},{second}\n" for second, value in enumerate(returns, 1))
    return write(folder / name, f"#{json.dumps({'t_start': start, 'env_id': env})}\nr,l,t\n{rows}")


def evaluations(folder, steps, results):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "evaluations.npz", timesteps=steps, results=results)
    return folder / "evaluations.npz"


def configured(folder, returns, **config):
    write(folder / "config.json", json.dumps(config))
    return monitor(folder, returns)


def alfred(folder, tape, flag="COMPLETED", **config):
    write(folder / "recorders" / "train_recorder.pkl", pickle.dumps(tape))
    write(folder / flag, "")
    if config:
        write(folder / "config.json", json.dumps(config))


def score_frame(cells):
    """`cells` maps (algorithm, task) to one score for each seed."""
    rows = [(*key, seed, score) for key, scores in cells.items() for seed, score in enumerate(scores)]
    return pd.DataFrame(rows, columns=["algorithm", "task", "seed", "score"])


def scores_of(comparison):
    return {(run["algorithm"], run["task"], run["seed"]): run["score"] for run in comparison.runs}
