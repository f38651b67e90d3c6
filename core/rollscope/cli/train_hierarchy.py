"""`rollscope train low | high | flat | dsac | kl | low-finetune`: the levels of a hierarchy."""

import argparse
import re
from dataclasses import fields
from functools import partial

from rollscope.cli.compose import add_task_options, task_options
from rollscope.cli.options import Commands, add_command, add_import_option, json_object
from rollscope.cli.output import emit, progress_bar, warn
from rollscope.errors import RollscopeError, UsageError
from rollscope.training.level_config import DEFAULT_STEPS, PARTNERS, LevelConfig, Method

_SUMMARIES: dict[Method, str] = {
    "low": "a low level that follows subgoals",
    "high": "a high level, on a frozen low level",
    "flat": "one policy for body and task together, as a baseline",
    "dsac": "a low level that learns to move as a simpler body's does",
    "kl": "fine-tune a high level on a new body, held near where it started",
    "low-finetune": "fine-tune a low level under a frozen high level",
}
_VIEW_OPTIONS = ("discrim_online", "discrim_time_limit", "discrim_early_low_term")


def add_methods(methods: Commands) -> None:
    for method, summary in _SUMMARIES.items():
        parser = add_command(methods, method, summary, partial(run, method))
        # Flags that are not given stay absent, so that the defaults are stated once, in the configs.
        add = partial(parser.add_argument, default=argparse.SUPPRESS)
        add(
            "--env",
            required=True,
            metavar="ID",
            help="a body, as in 'ant'; with a task, 'ant-maze'; or an env id",
        )
        add("--seed", dest="seeds", type=int, nargs="+", default=[0], metavar="S", help="one run for each")
        add("--steps", type=int, metavar="N", help=f"default: {DEFAULT_STEPS[method]:,}")
        add("--out", required=True, metavar="FOLDER", help="each run gets a folder in here")
        for role in PARTNERS.get(method, ()):
            add(f"--{role}", metavar="PATH", help="a run, or a folder of seeds (default: the demo's)")
        if method in ("low", "high", "flat"):
            add("--algorithm", type=str.lower, choices=("ppo", "sac"))
        if method not in ("low", "dsac"):
            add_task_options(parser)
        add("--k", type=int, metavar="N", help="body steps for each subgoal")
        add("--time-limit", type=int, metavar="N", help="steps in a training episode")
        add("--env-kwargs", type=json_object, metavar="JSON", help="""as in '{"action_penalty": 0.1}'""")
        add(
            "--hyperparameters",
            type=json_object,
            metavar="JSON",
            help="""as in '{"net_arch": [400, 300]}'""",
        )
        if method == "dsac":
            add(
                "--discrim-offline",
                dest="discrim_online",
                action="store_false",
                help="the expert draws its own subgoals",
            )
            add("--discrim-decay", action="store_true", help="the bonus's weight falls from 0.5 to 0.1")
            add(
                "--discrim-stop",
                type=float,
                metavar="SHARE",
                help="when the discriminator stops learning (default: 0.5)",
            )
            add("--discrim-time-limit", type=int, metavar="N", help="the expert's own time limit")
            add("--discrim-early-low-term", action="store_true", help="the expert stops at its subgoal")
        if method == "kl":
            add("--kl-type", choices=("regular", "backwards", "mean"))
            add("--kl-coef", type=float, metavar="C", help="default: 0.005")
            add("--kl-decay", action="store_true", help="the coefficient falls linearly until --kl-stop")
            add("--kl-stop", type=float, metavar="SHARE", help="when the KL term ends (default: 1)")
        add_import_option(parser)


def run(method: Method, arguments: argparse.Namespace) -> int:
    from rollscope.api.level_training import start_level_training

    given = vars(arguments)
    options = {field.name: given[field.name] for field in fields(LevelConfig) if field.name in given}
    options.pop("method", None)
    options["env_kwargs"] = {
        **(task_options(arguments) if "maze" in given else {}),
        **{name: given[name] for name in _VIEW_OPTIONS if name in given},
        **given.get("env_kwargs", {}),
    }
    body, task = _body_and_task(arguments.env)
    config = LevelConfig(method=method, body=body, task=task, **options)
    runs = []
    for job in start_level_training(config, arguments.out, seeds=arguments.seeds):
        error = None
        try:
            with progress_bar("steps") as progress:
                job.wait(progress)
        except RollscopeError as failure:
            error = str(failure)
            warn(f"rollscope: {job.path.name} failed. {error}")
        runs.append({"path": job.path, "error": error})
    emit(arguments, {"runs": runs}, "\n".join(f"Wrote {run['path']}" for run in runs if not run["error"]))
    return int(any(run["error"] for run in runs))


def _body_and_task(env: str) -> tuple[str, str | None]:
    """From `ant`, `ant-maze`, `AntMaze_High` or `rollscope/AntMaze_High-v0`."""
    from rollscope.envs.hierarchy.parts import BODIES, TASKS, env_id

    def stem(text: str) -> str:
        bare = re.sub(r"^rollscope/|_(low|high|full|discriminator|lowfinetune)(-v0)?$", "", text.lower())
        return re.sub(r"[-_ ]", "", bare)

    choices = [(body, task) for body in BODIES for task in (None, *TASKS)]
    exact = [(body, task) for body, task in choices if env == "-".join(filter(None, (body, task)))]
    found = exact or [
        (body, task) for body, task in choices if stem(env_id("Low", body, task or "")) == stem(env)
    ]
    if not found:
        raise UsageError(
            f"'{env}' names no body. Give one of {', '.join(BODIES)}, followed where a task is needed by "
            f"{' or '.join(f'-{task}' for task in TASKS)}, as in ant-maze."
        )
    return found[0]
