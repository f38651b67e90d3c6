"""Writes the same four runs with MLflow 3.19, wandb 0.32 (offline), Hydra 1.3, alfred of November 2021,
and the loggers of d3rlpy 2.8, rlkit, rllab and garage 2021.3.

Run `make.py TOOL`, with the tool on the path.
"""

import io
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


SCHEDULE = """
from argparse import Namespace
ALG_NAMES, TASK_NAMES, SEEDS, VARIATIONS = ["ppo", "sac"], ["Hopper-v4"], [1, 2, 3], {"lr": [0.001]}
def get_run_args(overwritten_cmd_line):
    return Namespace(alg_name=None, task_name=None, seed=0, desc="", lr=0.1)
"""


def write_alfred():
    def train(config, dir_tree, **_):
        recorder = Recorder(["total_steps", "episode", "eval_return", "loss"])
        for step, value in curve(config.alg_name, config.seed):
            recorder.write_to_tape({"total_steps": step - 500, "loss": 1 / step})
            recorder.write_to_tape({"total_steps": step, "episode": step // 10, "eval_return": value})
        dir_tree.recorders_dir.mkdir(exist_ok=True)
        recorder.save(dir_tree.recorders_dir / "train_recorder.pkl")
        if (config.alg_name, config.seed) == ("ppo", 3):
            raise MemoryError

    sys.modules["main"] = MagicMock(main=train)
    os.environ |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "lab"}
    from alfred import benchmark, launch_schedule, prepare_schedule
    from alfred.utils.recorder import Recorder

    (schedule := Path("schedules/first/grid_schedule_first.py")).parent.mkdir(parents=True)
    schedule.write_text(SCHEDULE)
    sys.path.insert(0, str(WORK))
    log, sys.stdin = MagicMock(), io.StringIO("y")
    prepare_schedule.prepare_schedule("first", str(schedule), "storage", None, True, log, True)
    shutil.rmtree("schedules")
    shutil.rmtree(next(Path("storage").glob("*sac*/experiment1/seed3")))
    for folder in Path("storage").iterdir():
        launch_schedule.launch_schedule(None, folder.name, 1, 9, False, False, False, "storage", 50)
        for name, group in {"summary": "experiment_num", "benchmark": "task_name"}.items():
            how = "eval_return", "mean_on_last_20_percents", group, "alg_name"
            benchmark._compute_seed_scores(folder, *how, True, name, log, "storage", None)
    for path in WORK.rglob("CRASH*"):
        path.write_text("")  # Its traceback names local paths.
    for path in WORK.rglob("*.png"):
        path.unlink()


def write_rlkit():
    import numpy as np
    from rlkit.core import eval_util, logger
    from rlkit.launchers.launcher_util import setup_logger

    for algorithm, seed in RUNS:
        logger.reset()
        variant = {"algorithm": algorithm, "env_name": "Hopper-v4", "algorithm_kwargs": {"num_epochs": 5}}
        setup_logger(f"{algorithm}_hopper", variant, git_infos=[], base_log_dir="data", seed=seed)
        for epoch, (step, value) in enumerate(curve(algorithm, seed)):
            for prefix, paid, steps in (("expl/", value / 2, step), ("eval/", value, 5 * step)):
                path = {"rewards": np.full((4, 1), paid / 4), "actions": np.zeros((4, 3))}
                logger.record_dict({"num steps total": steps, "num paths total": steps // 4}, prefix)
                logger.record_dict(eval_util.get_generic_path_information([path]), prefix)
            logger.record_tabular("Epoch", epoch)
            logger.dump_tabular(with_prefix=False, with_timestamp=False)
    for path in WORK.rglob("debug.log"):
        path.unlink()


def write_rllab():
    import base64
    import pickle
    from argparse import Namespace

    # Theano's TRPO cannot be installed, so these stand for the classes that a launcher names.
    sys.modules["rllab.config"] = sys.modules["rllab.viskit.core"] = MagicMock()
    sys.modules["theano"] = sys.modules["cached_property"] = sys.modules["path"] = MagicMock()
    from rllab.misc import instrument, logger

    def stub(module, name, **arguments):
        sys.modules[module] = sys.modules[__name__]
        globals()[name] = type(name, (), {"__module__": module, "train": None})
        return instrument.StubObject(globals()[name], **arguments)

    for algorithm, seed in RUNS:
        gym = stub("rllab.envs.gym_env", "GymEnv", env_name="Hopper-v4")
        env = stub("rllab.envs.normalized_env", "NormalizedEnv", env=gym)
        call = stub(f"rllab.algos.{algorithm}", algorithm.upper(), env=env, batch_size=1000, n_itr=5).train()
        name = f"experiment_2017_05_04_10_30_{len(list(WORK.glob('data/*/*/*'))):02}_0001"
        folder = f"data/local/experiment/{name}"
        data = base64.b64encode(pickle.dumps(call)).decode()
        arguments = Namespace(exp_name=name, log_dir=folder, seed=seed, n_parallel=1, args_data=data)
        logger.log_parameters_lite(f"{folder}/params.json", arguments)
        logger.add_tabular_output(f"{folder}/progress.csv")
        for iteration, (_, value) in enumerate(curve(algorithm, seed)):
            row = {"Iteration": iteration, "AverageDiscountedReturn": value / 2, "AverageReturn": value}
            for key, logged in (row | {"NumTrajs": 4, "StdReturn": 3, "MaxReturn": value + 9}).items():
                logger.record_tabular(key, logged)
            logger.dump_tabular(with_prefix=False)
        logger.remove_tabular_output(f"{folder}/progress.csv")


def write_garage():
    import numpy as np

    sys.modules["ray"] = sys.modules["garage.tf.samplers"] = sys.modules["garage.tf.plotter"] = MagicMock()
    from dowel import logger, tabular
    from garage import log_performance, wrap_experiment

    def train(_context, seed, algorithm):
        for iteration, (step, value) in enumerate(curve(algorithm, seed)):
            episode = MagicMock(rewards=np.full(4, value / 4), step_types=[], env_infos={})
            log_performance(iteration, MagicMock(**{"split.return_value": [episode]}), 0.99)
            tabular.record("TotalEnvSteps", step)
            logger.log(tabular)
            logger.dump_all(iteration)

    for algorithm, seed in RUNS:
        launch = lambda ctxt, seed, name=algorithm: train(ctxt, seed, name)  # noqa: E731
        wrap_experiment(launch, name=f"{algorithm}_Hopper-v4", archive_launch_repo=False)(seed=seed)
    for path in [*WORK.rglob("debug.log"), *WORK.rglob("metadata.json")]:
        path.unlink()
    for path in WORK.rglob("events.*"):
        path.rename(path.with_suffix(".lab"))


if __name__ == "__main__":
    tool = sys.argv[1]
    WORK.mkdir()
    os.chdir(WORK)
    globals()[f"write_{tool}"]()
    shutil.make_archive(str(HERE / tool), "zip", WORK)
    shutil.rmtree(WORK)
