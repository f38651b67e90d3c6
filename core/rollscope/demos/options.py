"""The options of generating demonstrations. BabyAI's own flags keep their meaning."""

from dataclasses import dataclass
from typing import Literal

from rollscope.errors import UsageError
from rollscope.options import Options, option
from rollscope.specs import ActionMode

BOT = "BOT"
FORMATS = "babyai, drex, drex-prebuilt, atari-irl, atari-irl-integer, lmdb, npy or minari"
OnException = Literal["warn", "crash"]
POSITIONS, ATTEMPTS, SEEDS = 2**24, 2**10, 2**27
"""How many of each the bits of an env seed have room for."""


@dataclass(frozen=True, kw_only=True)
class GenerationOptions(Options):
    env: str | None = option(None, "the level or env", usual="a checkpoint's own")
    format: str | None = option(None, FORMATS, usual="by the name and the observations")
    episodes: int | None = option(
        None, "for each policy and ε", low=1, high=POSITIONS, step=1, usual="1000 on BabyAI, else 20"
    )
    valid_episodes: int | None = option(
        None,
        "for the validation set",
        high=POSITIONS,
        step=1,
        label="Validation",
        usual="512 on BabyAI, else 0",
    )
    seed: int | None = option(
        None,
        "sets with different seeds share no episode",
        high=SEEDS - 1,
        step=1,
        metavar="S",
        usual="1 on BabyAI, else 0",
    )
    shift: int = option(0, "start this many positions further on in the training set")
    mode: ActionMode | None = option(None, "how actions are chosen", usual="sampled on BabyAI and Atari")
    epsilons: tuple[float, ...] = option(
        (0.0,), "one noise level, or a ladder", high=1, flag="--epsilon", metavar="E"
    )
    steps: tuple[int, int] | None = option(
        None,
        "use only checkpoints from a first training step to a last",
        flag="--checkpoints",
        metavar="STEP",
    )
    keep: Literal["all", "successes"] | None = option(
        None, "which episodes", usual="successes on BabyAI, else all"
    )
    above: float | None = option(
        None, "keep only episodes with a higher return", low=-(10**12), metavar="RETURN"
    )
    filter_steps: int = option(0, "keep only episodes of at most this many steps; 0 keeps all", high=10**9)
    max_steps: int | None = option(None, "cut episodes here", low=1, high=10**9)
    on_exception: OnException = option("warn", "warn drops the attempt, and crash stops")
    save_interval: int = option(10_000, "demonstrations between writes of <name>_partial", high=10**9)
    jobs: int | None = option(None, "processes or shards", high=1024, usual="one for each core")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.epsilons:
            raise UsageError("epsilons is empty. Give at least one noise level, from 0 to 1.")
