"""The methods that train levels, as the command line and the Train page offer them. Imports no torch."""

from collections.abc import Mapping
from functools import partial

from rollscope.hierarchy import options
from rollscope.learning.protocol import Method, Trainer


def _trainer() -> Trainer:
    from rollscope.hierarchy.training import trainer

    return trainer


def _envs(config: type[options.LevelConfig]) -> list[str]:
    from rollscope.envs.hierarchy.parts import BODIES, TASKS

    # A transfer goes from the point to another body.
    is_transfer = config in (options.DsacConfig, options.KlConfig, options.LowFinetuneConfig)
    bodies = sorted(BODIES, key=lambda body: is_transfer and body == "point")
    tasks = [f"{body}-{task}" for body in bodies for task in TASKS]
    return tasks if issubclass(config, options.TaskConfig) else bodies


_DESCRIPTIONS: Mapping[type[options.LevelConfig], tuple[str, str]] = {
    options.LowConfig: ("Low level", "a low level that follows subgoals"),
    options.HighConfig: ("High level", "a high level, on a frozen low level"),
    options.FlatConfig: ("Flat baseline", "one policy for body and task together, as a baseline"),
    options.DsacConfig: (
        "Discriminator imitation",
        "a low level that learns to move as a simpler body's does",
    ),
    options.KlConfig: ("KL fine-tuning", "fine-tune a high level on a new body, held near where it started"),
    options.LowFinetuneConfig: ("Low-level fine-tuning", "fine-tune a low level under a frozen high level"),
}


LEVEL_METHODS = tuple(
    Method(
        name=config.METHOD,
        title=title,
        summary=summary,
        family="hierarchy",
        config=config,
        trainer=_trainer,
        envs=partial(_envs, config),
    )
    for config, (title, summary) in _DESCRIPTIONS.items()
)
