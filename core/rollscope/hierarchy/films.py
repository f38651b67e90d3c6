"""A pair's episodes in the player, and as film files."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np

from rollscope.envs.hierarchy.body import lengths
from rollscope.envs.hierarchy.full_env import Camera, FullEnv
from rollscope.envs.hierarchy.parts import BODIES
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, UsageError
from rollscope.files import PathLike, absolute_path
from rollscope.rollout_options import RolloutOptions
from rollscope.rollouts.api import RolloutKind, find_rollout, rollouts_of
from rollscope.rollouts.results import Rollout
from rollscope.specs import EnvSpec
from rollscope.views.player.tracks import Curve, Track
from rollscope.views.theme import PALETTE
from rollscope.workspace.home import open_workspace
from rollscope.workspace.read_only import require_writable

if TYPE_CHECKING:
    from rollscope.hierarchy.pairs import Pair

MOST_FILMS = 9
_GIF_STRIDE = 2
_LAST_FRAME_SECONDS = 1.0


def can_film(pair: "Pair") -> bool:
    """Whether its body's simulator is installed. The demo brings the Ant's scores, but not MuJoCo."""
    return pair.body in BODIES and (
        (package := BODIES[pair.body].simulator) is None or bool(find_spec(package))
    )


def has_3d_view(pair: "Pair") -> bool:
    return pair.body in BODIES and BODIES[pair.body].simulator == "mujoco"


def pair_track(pair: "Pair", seed: int, *, camera: Camera = "top", ideal: bool = False) -> Track:
    """One episode for the player, with its distance to the subgoal. `ideal` shows the ideal low level's."""
    _check_camera(camera, [pair])
    if ideal and pair._ideal is None:
        raise UsageError(f"{pair.name} was not run over an ideal low level. Compose it with diagnose=True.")
    rollout = _with_episode(pair._ideal if ideal else pair.rollout, seed)
    episode, track = rollout.episode(seed), rollout.track(seed)
    curves = [curve for curve in track.curves if curve.panel == "Reward"]
    if "subgoal" in episode.signals and episode.poses is not None:
        distances = lengths(episode.signals["subgoal"][:, :2] - episode.poses[:-1, :2])
        curves.append(Curve(panel="Distance to subgoal", values=distances, colour=PALETTE[4]))
    if camera != "top":
        name, env = f"{rollout.record.key}-{camera}", _filmed_env(rollout, camera)
        track = replace(track, film=open_workspace().film_of(rollout.record, episode, name, env))
    scores = pair._ideal_scores if ideal else pair._scores
    scored = dict(zip(scores.seeds, scores.returns, strict=True)).get(seed)
    if scored is not None and not math.isclose(scored, episode.true_return or 0, abs_tol=0.5):
        track = replace(track, subtitle=f"{track.subtitle} · run again here; it had scored {scored:.0f}")
    return replace(track, curves=curves)


def save_film(
    pairs: Sequence["Pair"],
    path: PathLike,
    *,
    seed: int | None = None,
    camera: Camera = "top",
    overwrite: bool = False,
) -> Path:
    """Film pairs from one start, in real time, as a GIF or an MP4. Several make a captioned grid.

    Args:
        path: a file, or a folder in which to write a GIF named for both levels.
        seed: by default, that of the first pair's median episode.
        camera: `top`, which needs no GL, or `3d`. Only MuJoCo bodies leave the top view.
    """
    from rollscope.media.video import film_output

    if not 1 <= len(pairs) <= MOST_FILMS or not all(pair._scores.seeds for pair in pairs):
        raise UsageError(f"A film shows 1 to {MOST_FILMS} pairs, each with a finished episode.")
    _check_camera(camera, pairs)
    seed = pairs[0]._median_seed() if seed is None else seed
    target = absolute_path(path)
    target = target / f"{film_name(pairs, seed)}.gif" if target.is_dir() else target
    output = film_output(target, overwrite)
    rollouts = [_with_episode(pair.rollout, seed) for pair in pairs]
    shots = [
        (_filmed_env(rollout, camera if has_3d_view(pair) else "top"), rollout.episode(seed), pair.name)
        for pair, rollout in zip(pairs, rollouts, strict=True)
    ]
    with output.writing() as draft:
        open_workspace().runner.quick.submit(_write, shots, draft).result()
    return target


def film_name(pairs: Sequence["Pair"], seed: int) -> str:
    more = f" and {len(pairs) - 1} more" if len(pairs) > 1 else ""
    levels = "__".join(
        re.sub(r"[^\w.@]+", "-", name)[:80].strip("-.") for name in (pairs[0].low, pairs[0].high) if name
    )
    return f"{levels}{more.replace(' ', '-')}__seed{seed}"


def _check_camera(camera: Camera, pairs: Sequence["Pair"]) -> None:
    if camera not in get_args(Camera):
        raise UsageError(f"There is no camera {camera!r}. Choose from: {', '.join(get_args(Camera))}.")
    if camera == "3d" and not any(map(has_3d_view, pairs)):
        raise UsageError("Only MuJoCo bodies have a 3-D view. Film these from the top.")


def _with_episode(rollout_id: str | None, seed: int) -> Rollout:
    """The demo ships the steps of only a few of its scored episodes. The rest are run on demand."""
    if rollout_id is None:
        raise UsageError("This pair was not run, so it has no episode to show.")
    rollout = find_rollout(rollout_id)
    if seed not in rollout.seeds:
        RolloutOptions(seed=seed)
        require_writable("run an episode whose steps are not stored")
        record = replace(rollout.record, first_seed=seed, episodes=1)
        rollout = RolloutKind("episode", rollouts_of).launch([record]).wait()[0]
        if rollout.error is not None:
            raise EpisodeError(rollout.error)
    return rollout


def _filmed_env(rollout: Rollout, camera: Camera) -> EnvSpec:
    assert rollout.record.spec is not None
    env = rollout.record.spec.env
    return replace(env, kwargs={**env.kwargs, "camera": camera})


def _write(shots: Sequence[tuple[EnvSpec, Episode, str]], target: Path) -> None:
    """Drawn afresh: a GIF made from the player's MP4 would inherit its noise, and be several times larger."""
    from rollscope.envs.factory import make_base_env
    from rollscope.media.grid import film_grid
    from rollscope.media.video import write_video

    stride = _GIF_STRIDE if target.suffix.lower() == ".gif" else 1
    with ExitStack() as stack:
        envs = [
            stack.enter_context(closing(make_base_env(spec, render=True))).unwrapped for spec, _, _ in shots
        ]
        fps = envs[0].metadata["render_fps"] / stride

        def frames(env: object, episode: Episode) -> Iterator[Array]:
            assert isinstance(env, FullEnv)
            speed = env.metadata["render_fps"] / fps
            for step in np.arange(0, episode.length, speed):
                yield env.draw_episode(episode, int(step))
            yield from [env.draw_episode(episode, episode.length)] * round(_LAST_FRAME_SECONDS * fps)

        films = [frames(env, episode) for env, (_, episode, _) in zip(envs, shots, strict=True)]
        write_video(film_grid(films, [caption for _, _, caption in shots]), target, fps=fps)
