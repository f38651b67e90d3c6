"""A pair's episodes in the player, and as film files."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.hierarchy.protocol import lengths
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, UsageError
from rollscope.files import PathLike, absolute_path
from rollscope.hierarchy.options import MOST_FILMS, Camera
from rollscope.hierarchy.scores import PlannedPair, Scores
from rollscope.rollout_options import EpisodeOptions
from rollscope.rollouts.api import RolloutKind, find_rollout, rollouts_of
from rollscope.rollouts.results import Rollout
from rollscope.specs import EnvSpec
from rollscope.views.inline import save_tracks
from rollscope.views.player.tracks import Curve, Track
from rollscope.views.theme import PALETTE
from rollscope.workspace.access import require_writable
from rollscope.workspace.home import open_workspace

_GIF_STRIDE = 2
_LAST_FRAME_SECONDS = 1.0


def pair_track(pair: PlannedPair, scores: Scores, seed: int, camera: Camera, *, ideal: bool = False) -> Track:
    """One episode for the player, with its distance to the subgoal. `ideal` shows the ideal low level's."""
    _check_camera(camera, [pair])
    if ideal and pair.ideal is None:
        raise UsageError(f"{pair.name} was not run over an ideal low level. Compose it with diagnose=True.")
    rollout = _with_episode(pair.ideal if ideal else pair.rollout, seed)
    episode, track = rollout.episode(seed), rollout.track(seed)
    curves = [curve for curve in track.curves if curve.panel == "Reward"]
    positions = episode.signals.get("achieved", None if episode.poses is None else episode.poses[:-1, :2])
    if "subgoal" in episode.signals and positions is not None:
        distances = lengths(episode.signals["subgoal"][:, : positions.shape[1]] - positions)
        curves.append(Curve(panel="Distance to subgoal", values=distances, colour=PALETTE[4]))
    if "skill" in episode.signals:
        curves.append(Curve(panel="Skill", values=episode.signals["skill"], colour=PALETTE[4], stepped=True))
    if camera != "top":
        name, env = f"{rollout.record.key}-{camera}", _filmed_env(rollout, camera)
        track = replace(track, film=open_workspace().film_of(rollout.record, episode, name, env))
    scored = dict(zip(scores.seeds, scores.returns, strict=True)).get(seed)
    if scored is not None and not math.isclose(scored, episode.true_return or 0, abs_tol=0.5):
        track = replace(track, subtitle=f"{track.subtitle} · run again here; it had scored {scored:.0f}")
    return replace(track, curves=curves)


def save_film(
    pairs: Sequence[PlannedPair], path: PathLike, seed: int, camera: Camera, *, overwrite: bool
) -> Path:
    """Film pairs from one start, in real time. In a folder, it writes a GIF named for both levels."""
    from rollscope.media.video import film_output

    if len(pairs) > MOST_FILMS:
        raise UsageError(f"A film shows 1 to {MOST_FILMS} pairs, not {len(pairs)}.")
    _check_camera(camera, pairs)
    target = absolute_path(path)
    target = target / f"{pairs[0].film_name(seed, len(pairs) - 1)}.gif" if target.is_dir() else target
    output = film_output(target, overwrite)
    rollouts = [_with_episode(pair.rollout, seed) for pair in pairs]
    if pairs[0].env is not None:
        return save_tracks([rollout.track(seed) for rollout in rollouts], target, overwrite=overwrite)
    shots = [
        (_filmed_env(rollout, camera if pair.has_3d_view else "top"), rollout.episode(seed), pair.name)
        for pair, rollout in zip(pairs, rollouts, strict=True)
    ]
    with output.writing() as draft:
        open_workspace().runner.quick.submit(_write, shots, draft).result()
    return target


def _check_camera(camera: Camera, pairs: Sequence[PlannedPair]) -> None:
    if camera not in get_args(Camera):
        raise UsageError(f"There is no camera {camera!r}. Choose from: {', '.join(get_args(Camera))}.")
    if camera == "3d" and not any(pair.has_3d_view for pair in pairs):
        raise UsageError("Only Rollscope's MuJoCo bodies have a second, 3-D view. Leave the camera out.")


def _with_episode(rollout_id: str | None, seed: int) -> Rollout:
    """The demo ships the steps of only a few of its scored episodes. The rest are run on demand."""
    if rollout_id is None:
        raise UsageError("This pair was not run, so it has no episode to show.")
    rollout = find_rollout(rollout_id)
    if seed not in rollout.seeds:
        seed = EpisodeOptions(seed=seed).seed
        if rollout.record.spec is not None and rollout.record.spec.policy.kind == "python":
            raise UsageError(
                f"{rollout.name} did not play the episode with seed {seed}. Compose it with that seed."
            )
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
    from rollscope.media.video import film_grid, write_video

    stride = _GIF_STRIDE if target.suffix.lower() == ".gif" else 1
    with ExitStack() as stack:
        made = (make_base_env(spec, render=True) for spec, _, _ in shots)
        envs = [stack.enter_context(closing(env)).unwrapped for env in made]
        fps = envs[0].metadata["render_fps"] / stride

        def frames(env: object, episode: Episode) -> Iterator[Array]:
            assert isinstance(env, FullEnv)
            for step in np.arange(0, episode.length, env.metadata["render_fps"] / fps):
                yield env.draw_episode(episode, int(step))
            yield from [env.draw_episode(episode, episode.length)] * round(_LAST_FRAME_SECONDS * fps)

        films = [frames(env, episode) for env, (_, episode, _) in zip(envs, shots, strict=True)]
        write_video(film_grid(films, [caption for _, _, caption in shots]), target, fps=fps)
