"""The options of sweeps, and the settings of each way to train a level. Importing this is cheap."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from rollscope.errors import UsageError, not_utf8
from rollscope.files import existing_path
from rollscope.learning.protocol import ModelConfig
from rollscope.options import REQUIRED, Options, option
from rollscope.rollout_options import EpisodeOptions

KlForm = Literal["regular", "backwards", "mean"]
LevelAlgorithm = Literal["ppo", "sac"]
Pairing = Literal["seed", "all"]
Camera = Literal["top", "3d"]
Metric = Literal["success_rate", "mean_return"]
MOST_FILMS = 9
_SHOWN = "what its files show"
_LARGEST_MAZE_FILE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class PairOptions(EpisodeOptions):
    """How each pair of levels is run. What is None is taken from the levels."""

    task: str | None = option(None, "waypoints, maze or yours", usual="each high level's own", metavar="T")
    task_options: Mapping[str, Any] = option({}, """for the task, as in {"layout": "G./#./S."}""")
    k: int | None = option(
        None,
        "body steps for each subgoal or skill",
        low=1,
        high=10**6,
        label="k, steps per subgoal",
        step=1,
        usual="the low level's",
    )
    diagnose: bool = option(False, "also try an ideal low level, to tell which level holds each pair back")


@dataclass(frozen=True, kw_only=True)
class SweepOptions(PairOptions):
    pairing: Pairing = option(
        "seed", "within a cell, pair runs by training seed, or all against all", flag="--pair"
    )


def _of_level(role: str, what: str) -> Any:
    summaries = {
        "input": ("what the {} level takes, as in state,offset", "PARTS"),
        "reading": ("how a {} level's bare weights are run, as in relu,tanh,bounds", "READING"),
        "network": ("your own class for a {} level's bare weights", "MODULE:CLASS"),
        "statistics": ("a {} level's normalisation statistics, or 'none'", "FILE"),
    }
    return option(None, summaries[what][0].format(role), metavar=summaries[what][1], usual=_SHOWN)


@dataclass(frozen=True, kw_only=True)
class OwnOptions(Options):
    """How levels that were trained elsewhere work together, on an env of yours."""

    env: str | None = option(None, "a Gymnasium id, for levels that were not trained here", basic=True)
    env_kwargs: Mapping[str, Any] = option({}, "the env's arguments", label="Env arguments")
    goal_from: str | None = option(
        None,
        "how a goal is read from the state: indices such as 0,1, a key, or MODULE:function",
        usual="achieved_goal",
        metavar="HOW",
        basic=True,
    )
    subgoals: Literal["absolute", "relative"] | None = option(
        None, "the high level gives a goal, or the offset to one", usual="from a trial", basic=True
    )
    goal_scale: tuple[float, ...] = option(
        (), "the high level's largest action, for all axes or for each", exclusive=(0,), usual="as saved"
    )
    goal_centre: tuple[float, ...] = option((), "the middle of that range", low=-(10**12), usual="0")
    skills: int | None = option(
        None, "how many skills there are to choose among", low=2, high=10**4, usual=_SHOWN
    )
    tolerance: float | None = option(None, "a subgoal this near counts as reached", exclusive=(0,))
    decide_on_arrival: bool = option(False, "a subgoal that is reached is replaced at once", switch=True)
    low_memory: Literal["episode", "decision"] | None = option(
        None, "how long a recurrent low level remembers"
    )
    ideal_low: str | None = option(
        None, "a low level that you trust, to tell which level is at fault", metavar="PATH"
    )
    low_input: str | None = _of_level("low", "input")
    high_input: str | None = _of_level("high", "input")
    low_reading: str | None = _of_level("low", "reading")
    high_reading: str | None = _of_level("high", "reading")
    low_network: str | None = _of_level("low", "network")
    high_network: str | None = _of_level("high", "network")
    low_statistics: str | None = _of_level("low", "statistics")
    high_statistics: str | None = _of_level("high", "statistics")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, needed in (("decide_on_arrival", "tolerance"), ("goal_centre", "goal_scale")):
            if getattr(self, name) and not getattr(self, needed):
                raise UsageError(f"--{name} needs --{needed}. Give both.".replace("_", "-"))


@dataclass(frozen=True, kw_only=True)
class TransferOptions(PairOptions):
    body: str = option(REQUIRED, "the new body", label="New body")
    task: str = option("waypoints", "waypoints, maze or yours")


def read_task_options(maze: str | None, goals: str | None) -> dict[str, Any]:
    """The `task_options` that the flags `--maze FILE` and `--goals` stand for."""
    from rollscope.envs.hierarchy.maze import MazeLayout
    from rollscope.formats.limits import read_limited

    options: dict[str, Any] = {} if goals is None else {"sample_goals": goals == "sampled"}
    if maze is not None:
        content = read_limited(existing_path(maze), _LARGEST_MAZE_FILE)
        try:
            options["layout"] = "\n".join(content.decode("utf-8-sig").split())
            MazeLayout.parse(options["layout"])
        except UnicodeDecodeError as error:
            raise not_utf8(maze) from error
        except UsageError as error:
            raise UsageError(f"{maze}: {error}") from error
    return options


def _steps(default: int, summary: str = "steps of the body") -> Any:
    return option(default, summary, low=1, basic=True)


def _partner(role: str, summary: str, label: str) -> Any:
    text = f"{summary}: a run, or a folder of seeds"
    return option(None, text, label=label, usual="the demo's", basic=True, opens=role)


@dataclass(frozen=True, kw_only=True)
class LevelConfig(ModelConfig):
    METHOD: ClassVar[str]

    env: str = option(
        REQUIRED, "a body, as in ant; with a task, ant-maze; or an env id", label="Body and task", basic=True
    )
    steps: int = _steps(500_000)
    k: int | None = option(None, "body steps for each subgoal", low=1, label="k", usual="the low level's")
    time_limit: int | None = option(None, "steps in a training episode", low=1, usual="the env's")
    env_kwargs: Mapping[str, Any] = option(
        {}, """options of the view or the task, as in {"action_penalty": 0.1}""", label="Env options"
    )


@dataclass(frozen=True, kw_only=True)
class TaskConfig(LevelConfig):
    maze: str | None = option(None, "a maze drawn with # . S and G", usual="the U", opens="file")
    goals: Literal["fixed", "sampled"] | None = option(None, "where goals lie", usual="the task's own way")


@dataclass(frozen=True, kw_only=True)
class LowConfig(LevelConfig):
    METHOD = "low"

    algorithm: LevelAlgorithm = option("ppo", "what it learns by")


@dataclass(frozen=True, kw_only=True)
class HighConfig(TaskConfig):
    METHOD = "high"

    steps: int = _steps(100_000, "subgoals that it sets, each of which lasts up to k steps")
    low: str | None = _partner("low", "the frozen low level", "Low level")
    algorithm: LevelAlgorithm = option("sac", "what it learns by; KL fine-tuning later needs sac")


@dataclass(frozen=True, kw_only=True)
class FlatConfig(TaskConfig):
    METHOD = "flat"

    steps: int = _steps(1_000_000)
    algorithm: LevelAlgorithm = option("ppo", "what it learns by")


@dataclass(frozen=True, kw_only=True)
class DsacConfig(LevelConfig):
    METHOD = "dsac"

    steps: int = _steps(200_000)
    expert: str | None = _partner("low", "the low level on a simpler body to imitate", "Expert")
    algorithm: LevelAlgorithm = option("sac", "what it learns by; the Ant needs ppo to walk within minutes")
    discrim_offline: bool = option(False, "the expert draws its own subgoals", label="Offline expert")
    discrim_decay: bool = option(False, "the bonus's weight falls from 0.5 to 0.1", label="Decay the bonus")
    discrim_stop: float = option(
        0.5, "the share of the run in which the discriminator learns", low=1e-6, high=1, label="Stop it at"
    )
    discrim_time_limit: int | None = option(
        None, "the expert's own time limit", low=1, label="Expert's time limit", usual="50 if offline"
    )
    discrim_early_low_term: bool = option(
        False, "the expert stops at its subgoal", label="Expert stops early"
    )


@dataclass(frozen=True, kw_only=True)
class KlConfig(TaskConfig):
    METHOD = "kl"

    steps: int = _steps(50_000, "subgoals that it sets, each of which lasts up to k steps")
    high: str | None = _partner("high", "the high level to start from", "High level to tune")
    low: str | None = _partner("low", "the new body's frozen low level", "Low level")
    kl_type: KlForm = option(
        "regular", "regular is KL(learner ‖ start); mean compares means", label="KL form"
    )
    kl_coef: float = option(5e-3, "the weight of the KL term", label="KL coefficient")
    kl_decay: bool = option(False, "the coefficient falls linearly until it stops", label="Decay it")
    kl_stop: float = option(
        1.0, "the share of the run after which the KL term is gone", low=1e-6, high=1, label="Stop it at"
    )


@dataclass(frozen=True, kw_only=True)
class LowFinetuneConfig(TaskConfig):
    METHOD = "low-finetune"

    steps: int = _steps(200_000)
    low: str | None = _partner("low", "the low level to start from", "Low level to tune")
    high: str | None = _partner("high", "the frozen high level", "High level")
