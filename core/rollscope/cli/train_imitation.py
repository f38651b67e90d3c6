"""`rollscope train bc` and `rollscope train airl`."""

import argparse
from dataclasses import fields
from typing import Any

from rollscope.cli.options import Commands, add_command, add_import_option
from rollscope.cli.output import emit, progress_bar
from rollscope.errors import RollscopeError
from rollscope.imitation.options import AirlOptions, CloneOptions

_METHODS: dict[str, tuple[str, type[CloneOptions | AirlOptions]]] = {
    "bc": ("behaviour cloning, on vectors, Atari frames or BabyAI", CloneOptions),
    "airl": ("adversarial inverse RL with PPO, on vectors or Atari frames", AirlOptions),
}


def add_methods(methods: Commands) -> None:
    for name, (summary, options) in _METHODS.items():
        parser = add_command(methods, name, summary, run)
        parser.set_defaults(method=name)
        _add_sources(parser)
        _add_settings(parser, options)
        _add_trial(parser)


def _add_sources(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sources = "demonstration files or stores, rollout ids, or checkpoints to roll out"
    add("--demos", required=True, nargs="+", action="extend", metavar="SOURCE", help=sources)
    add("--demo-episodes", type=int, default=50, metavar="N", help="of each such checkpoint (default: 50)")
    add("--env", metavar="ID", help="needed where the demonstrations do not name theirs")
    add("--out", required=True, metavar="FOLDER", help="each run goes in FOLDER/<method>/<env>_<seed>")
    add("--seed", type=int, nargs="+", action="extend", metavar="S", help="one run for each (default: 0)")
    add("--max-steps", type=int, metavar="N", help="cap every episode that is played")
    add_import_option(parser)


def _add_settings(parser: argparse.ArgumentParser, options: type[CloneOptions | AirlOptions]) -> None:
    add = parser.add_argument_group("training").add_argument
    for setting in fields(options):
        if setting.name == "max_steps":
            continue
        kind, flag = setting.metadata["kind"], f"--{setting.name.replace('_', '-')}"
        by_sight = (f"{values.get(setting.name)} on {sight}" for sight, values in options.DEFAULTS.items())
        default = ", ".join(by_sight) if setting.default is None else setting.default
        manner: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction if default else "store_true"}
            if kind is bool
            else {"type": kind, "metavar": "N" if kind is int else "X"}
        )
        add(
            flag,
            default=setting.default,
            help=setting.metadata["summary"] + f" (default: {default})" * bool(default),
            **manner,
        )


def _add_trial(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("afterwards, a trial beside the demonstrator").add_argument
    add("--episodes", type=int, default=20, metavar="N", help="0 skips it (default: 20)")
    add("--temperature", type=float, metavar="T", help="0 is greedy (default: 0, and 1 on Atari)")
    add("--epsilon", type=float, default=0.0, metavar="E", help="the learner's share of random actions")
    add("--demonstrator", metavar="POLICY", help="the checkpoint that played a file's demonstrations")


def run(arguments: argparse.Namespace) -> int:
    from rollscope.api.imitation import start_imitation, wait_for_all
    from rollscope.api.imitation_trials import TrialOptions
    from rollscope.files import existing_path

    names = ("temperature", "epsilon", "max_steps", "demonstrator")
    trial = {"episodes": arguments.episodes or 1, **{name: getattr(arguments, name) for name in names}}
    # A bad flag is refused now, not after the training.
    TrialOptions(**trial)
    if arguments.demonstrator:
        existing_path(arguments.demonstrator)
    jobs = start_imitation(
        arguments.method,
        *arguments.demos,
        out=arguments.out,
        env=arguments.env,
        seeds=arguments.seed or [0],
        rollout={"episodes": arguments.demo_episodes, "max_steps": arguments.max_steps},
        **{
            setting.name: getattr(arguments, setting.name)
            for setting in fields(_METHODS[arguments.method][1])
        },
    )
    with progress_bar("steps") as progress:
        outcomes = wait_for_all(jobs, progress)
    if all(isinstance(outcome, RollscopeError) for outcome in outcomes):
        raise RollscopeError("\n".join(dict.fromkeys(map(str, outcomes))))

    runs, lines = [], []
    for job, outcome in zip(jobs, outcomes, strict=True):
        row: dict[str, Any] = {"path": None, "seed": job.seed, "error": None, "trial": None}
        runs.append(row)
        try:
            if isinstance(outcome, RollscopeError):
                raise outcome
            row["path"] = outcome.path.parent
            lines.append(f"Trained {outcome.path.parent}")
            if arguments.episodes:
                with progress_bar("episodes") as progress:
                    played = outcome.evaluate(progress=progress, **trial)
                row["trial"] = {
                    "gap_closed": played.gap_closed,
                    "success_rates": played.success_rates,
                    "rollouts": {
                        role: {"id": one.id, "returns": one.returns} for role, one in played.rollouts.items()
                    },
                    "notes": played.notes,
                }
                lines += [f"  {line}" for line in (played.headline(), *played.notes)]
        except RollscopeError as error:
            row["error"] = str(error)
            lines.append(f"Seed {job.seed} failed: {error}")
    emit(arguments, {"runs": runs}, "\n".join(lines))
    return int(any(row["error"] for row in runs))
