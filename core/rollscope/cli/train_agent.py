"""`rollscope train ppo` and the other Stable-Baselines3 algorithms, on the true reward or a learned one."""

import argparse

from rollscope.cli.options import Commands, add_import_option, json_object
from rollscope.cli.output import emit, progress_bar
from rollscope.cli.reward_options import REWARD_HELP, add_reward_options, opened_reward
from rollscope.errors import UsageError
from rollscope.training.agent_config import ALGORITHMS


def add_methods(methods: Commands) -> None:
    for name, algorithm in ALGORITHMS.items():
        spellings = {algorithm.class_name.lower(), "qr-dqn" if name == "qrdqn" else name} - {name}
        summary = f"Stable-Baselines3's {algorithm.class_name}"
        parser = methods.add_parser(name, aliases=sorted(spellings), help=summary, description=summary)
        parser.set_defaults(handler=run, algorithm=name)
        _add_options(parser)


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON document and nothing else")
    add("--env", required=True, metavar="ID")
    add("--out", required=True, metavar="FOLDER", help="each run goes in FOLDER/<algorithm>/<env>_<seed>")
    add("--seed", type=int, nargs="+", action="extend", metavar="S", help="one run for each (default: 0)")
    add("--steps", type=int, default=100_000, metavar="N", help="env steps (default: 100000)")
    add("--checkpoints", type=int, default=10, metavar="N", help="models to keep (default: 10)")
    add("--n-envs", type=int, metavar="N", help="default: 4 for on-policy algorithms, otherwise 1")
    add("--normalize", action="store_true", help="normalise observations and returns")
    add("--hyperparameters", type=json_object, default={}, metavar="JSON", help="""as in '{"gamma": 0.9}'""")
    add("--workers", type=int, metavar="N", help="runs to train at once (default: one per core)")
    add_import_option(parser)

    add = parser.add_argument_group("a learned reward").add_argument
    add("--reward", metavar="PATH", help=REWARD_HELP)
    add(
        "--reward-normalise",
        choices=("standardise", "scale", "none"),
        default="standardise",
        help="by running statistics (default: standardise)",
    )
    add("--reward-clip", type=float, default=10.0, metavar="C", help="to ±C; 0 for none (default: 10)")
    add("--control-cost", type=float, default=0.0, metavar="C", help="subtracts C·|action|²")
    add_reward_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.api.agent_training import train_agents
    from rollscope.rewards.shaping import Shaping

    shaping = Shaping(
        normalise=arguments.reward_normalise,
        clip=arguments.reward_clip or None,
        control_cost=arguments.control_cost,
    )
    if not arguments.reward and (shaping != Shaping() or arguments.transform != "raw" or arguments.chain):
        raise UsageError("These options shape a learned reward, and none was given. Add --reward PATH.")
    names = ("env", "out", "steps", "checkpoints", "n_envs", "normalize", "workers")
    with progress_bar("steps") as progress:
        runs = train_agents(
            arguments.algorithm,
            seeds=arguments.seed or [0],
            reward=opened_reward(arguments) if arguments.reward else None,
            shaping=shaping,
            hyperparameters=arguments.hyperparameters,
            progress=progress,
            **{name: getattr(arguments, name) for name in names},
        )
    lines = [f"Seed {one.seed} failed: {one.error}" if one.error else f"Trained {one.path}" for one in runs]
    emit(arguments, {"runs": [vars(one) for one in runs]}, "\n".join(lines))
    return int(any(one.error for one in runs))
