"""The Atari pipeline that an agent was trained on, where no config names it."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median

from rollscope.envs import atari
from rollscope.envs.factory import make_base_env
from rollscope.errors import MismatchError
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.source_files import cropping_source
from rollscope.formats.checkpoints.traces import Traces
from rollscope.formats.plan import Alternative, QuestionError
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec, WrapperSpec

_HALF_A_SKIP = 2
"""Between 1 and 4, the two factors that are to be told apart."""
_FIRST_GAMES = 5


def usual_pipelines(
    path: Path, agent: SavedAgent, game: EnvSpec, stack: int, overrides: Overrides
) -> Iterator[tuple[EnvSpec, str]]:
    """The likeliest first, each with a clause that describes it.

    Raises:
        QuestionError: if its saved episodes leave open whether the game skipped frames too.
        MismatchError: if the code around it prepares frames in a way of its own.
    """
    is_hand_made = agent.sizes_only or agent.kind == "own-network"
    if is_hand_made and agent.atari_pipeline != "baselines" and (source := cropping_source(path)):
        raise MismatchError(
            f"The code around {path} crops its frames, in {source}, and no usual Atari pipeline does. In a "
            "config.yml beside it, name the wrappers that it was trained with under env_wrapper, and give "
            "their module with --import."
        )
    if agent.atari_pipeline == "baselines":
        yield _described(game, atari.baselines_atari(game.id).wrappers, "OpenAI Baselines'")
    if _is_cleanrls(agent, path):
        yield _described(game, atari.cleanrl_atari_wrappers(), "CleanRL's")
    # `make_atari_env` puts `Monitor` beneath its frame skip, so that counts four steps for each action.
    counted = agent.traces.monitored_steps_per_action if agent.traces else None
    always_skip = agent.traces is not None and (counted is None or counted > _HALF_A_SKIP)
    if agent.traces and always_skip and atari.skips_frames(game) and "frameskip" not in game.kwargs:
        game = _with_trained_skip(path, agent.traces, game, overrides)
    yield _described(
        game, atari.sb3_atari_wrappers(game, stack, always_skip=always_skip), "Stable-Baselines3's"
    )


def _described(game: EnvSpec, wrappers: tuple[WrapperSpec, ...], whose: str) -> tuple[EnvSpec, str]:
    note = f"{whose} Atari pipeline was used"
    if atari.skips_frames(game) and "frame_skip" not in wrappers[0].kwargs:
        note += f", which repeats each action 4 times on top of {game.id}'s own frame skip"
    return replace(game, wrappers=game.wrappers + wrappers), note


def _is_cleanrls(agent: SavedAgent, path: Path) -> bool:
    """By its suffix, its run's name, or the name that CleanRL's scripts give their first layer."""
    return agent.kind == "state-dict" and (
        path.suffix == ".cleanrl_model"
        or re.search(r"__\w*atari\w*__\d+__\d+", str(path)) is not None
        or "'network.0.weight'" in str(agent.options.get("network"))
    )


def _with_trained_skip(path: Path, traces: Traces, game: EnvSpec, overrides: Overrides) -> EnvSpec:
    """People often turn the game's own skip off. `Monitor` then counts frames, and a game has no fewer
    of those than under random play."""
    lengths = traces.episode_lengths[:_FIRST_GAMES] if traces.has_every_episode else traces.episode_lengths
    if not lengths or median(lengths) * _HALF_A_SKIP < _frames_of_random_play(game.id):
        return game
    if traces.has_every_episode:
        return replace(game, kwargs={**game.kwargs, "frameskip": 1})
    raise QuestionError(
        f"{path} was trained with make_atari_env on {game.id}, and does not say whether the game's own frame "
        """skip was left on.\nGive --env-kwargs '{"frameskip": 4}' if it was, for 16 frames an action, or """
        """'{"frameskip": 1}' for 4.""",
        [
            Alternative(
                label=f"At {4 * skip} frames an action",
                overrides=replace(overrides, env_kwargs={**overrides.env_kwargs, "frameskip": skip}),
            )
            for skip in (4, 1)
        ],
    )


@cache
def _frames_of_random_play(env_id: str) -> float:
    with closing(make_base_env(EnvSpec(id=env_id))) as env:
        env.action_space.seed(0)
        frames = []
        for seed in range(3):
            _, info = env.reset(seed=seed)
            is_over = False
            while not is_over:
                _, _, terminated, truncated, info = env.step(env.action_space.sample())
                is_over = terminated or truncated
            frames.append(float(info["episode_frame_number"]))
    return median(frames)
