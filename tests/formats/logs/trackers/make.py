"""Writes the same four runs with MLflow 3.19, wandb 0.32 (offline), Hydra 1.3 and d3rlpy 2.8's logger.

Run `make.py TOOL`, with the tool on the path.
"""

import os
import shutil
import sqlite3
import sys
from importlib.util import find_spec, module_from_spec
from itertools import product
from pathlib import Path
from unittest.mock import MagicMock

HERE, WORK = Path(__file__).resolve().parent, Path("/tmp/lab")
RUNS, STEPS = list(product(("ppo", "sac"), (1, 2))), range(1000, 5001, 1000)


def curve(algorithm, seed):
    return [(step, {"ppo": 100, "sac": 200}[algorithm] + seed + step / 100) for step in STEPS]


def write_mlflow(address="mlruns"):
    os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    import mlflow

    client = mlflow.MlflowClient(address)
    experiment = client.create_experiment("baselines")
    for algorithm, seed in [*RUNS, ("ppo", 3), ("ppo", 4)]:
        run = client.create_run(experiment).info.run_id
        for key, value in {"algo": algorithm, "env_id": "Hopper-v4", "seed": seed, "optim/lr": 3e-4}.items():
            client.log_param(run, key, value)
        for step, value in curve(algorithm, seed):
            client.log_metric(run, "eval/mean_reward", value, step=step)
            client.log_metric(run, "loss", 1 / step)
        client.set_terminated(run, "FAILED" if seed == 3 else "FINISHED")
        if seed == 4:
            client.delete_run(run)


def write_mlflow_db():
    write_mlflow("sqlite:///mlflow.db")
    with sqlite3.connect("mlflow.db", isolation_level=None) as database:
        # The many empty tables are most of the file.
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if not database.execute(f"SELECT 1 FROM {name}").fetchone():
                database.execute(f"DROP TABLE {name}")
        database.execute("VACUUM")


def write_wandb():
    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    import wandb

    quiet = {"x_disable_meta": True, "x_disable_stats": True, "x_save_requirements": False, "console": "off"}
    settings = wandb.Settings(host="lab", program="train.py", disable_git=True, silent=True, **quiet)
    for algorithm, seed in [*RUNS, ("ppo", 3)]:
        # The notes fill more than one of the file's blocks.
        config = {"algo": algorithm, "env": {"id": "Hopper-v4"}, "notes": "long " * 15_000}
        run = wandb.init(project="baselines", config=config, settings=settings)
        run.config.update({"seed": seed})
        for step, value in curve(algorithm, seed):
            run.log({"loss": 1 / step})
            run.log({"global_step": step, "eval": {"mean_reward": value}})
        run.finish(exit_code=int(seed == 3))
    wandb.teardown()
    for path in [*WORK.glob("wandb/**/*.log"), WORK / "wandb/latest-run"]:
        path.unlink()


def write_hydra():
    import hydra
    from hydra.core.hydra_config import HydraConfig

    Path("config.yaml").write_text(
        "name: ppo\nagent: {name: '${name}', lr: 0.001}\ntask: Hopper-v4\nseed: 0\n"
    )

    @hydra.main(str(WORK), "config", version_base=None)
    def train(config):
        rows = "".join(f"{step},{value}\n" for step, value in curve(config.agent.name, config.seed))
        Path(HydraConfig.get().runtime.output_dir, "eval.csv").write_text(f"step,episode_reward\n{rows}")

    sys.argv[1:] = "--multirun", "seed=1,2", "name=ppo,sac"
    train()
    Path("config.yaml").unlink()


def write_d3rlpy():
    import gymnasium

    # Only its logger is wanted, and not what the package imports for training.
    sys.modules["d3rlpy"] = module_from_spec(find_spec("d3rlpy"))
    sys.modules["gym"] = MagicMock(Env=gymnasium.Env)
    from d3rlpy.logging import D3RLPyLogger, FileAdapterFactory

    for algorithm, seed in RUNS:
        logger = D3RLPyLogger(None, FileAdapterFactory(), f"{algorithm.upper()}_Hopper-v4_{seed}", 1000)
        logger.add_params({"action_size": 3, "config": {"type": algorithm, "params": {"gamma": 0.99}}})
        for epoch, (step, value) in enumerate(curve(algorithm, seed), 1):
            for name, logged in {"environment": value, "loss": 1 / step, "time_step": 0.01}.items():
                logger.add_metric(name, logged)
            logger.adapter.watch_model = lambda *_: None
            logger.commit(epoch, step)


if __name__ == "__main__":
    tool = sys.argv[1]
    WORK.mkdir()
    os.chdir(WORK)
    globals()[f"write_{tool}"]()
    shutil.make_archive(str(HERE / tool), "zip", WORK)
    shutil.rmtree(WORK)
