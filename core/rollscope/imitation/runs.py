"""One seed of cloning or of AIRL, from lessons to the files of a run folder. It belongs in a worker."""

import os
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.fitting import view_of
from rollscope.errors import UsageError
from rollscope.formats.imitation.policy_files import (
    FILE_NAMES,
    PolicyRecord,
    Teacher,
    read_policy_record,
    write_policy,
)
from rollscope.formats.reward_files.fitted import FitRecord, FittedReward, write_fitted
from rollscope.imitation import airl_rewards
from rollscope.imitation.airl import Snapshot, train_airl
from rollscope.imitation.clones import fit_clone
from rollscope.imitation.gathering import describe_teacher
from rollscope.imitation.lessons import Lessons
from rollscope.imitation.options import AirlOptions, CloneOptions
from rollscope.progress import Progress
from rollscope.rewards.experience import fingerprint

_MOST_FINGERPRINTS = 1000
_FRAME_OPTIONS = ("mlp", "vae_steps", "newest_frame", "score_only")


@dataclass
class _History:
    """A `Progress` that keeps the metrics that pass through it."""

    progress: Progress
    curves: dict[str, list[list[float]]] = field(default_factory=dict)

    def __call__(self, done: int, total: int, **metrics: float) -> None:
        for name, value in metrics.items():
            self.curves.setdefault(name, []).append([done, float(f"{value:.5g}")])
        self.progress(done, total, **metrics)


def train_run(
    lessons: Lessons,
    options: CloneOptions | AirlOptions,
    *,
    seed: int,
    out: Path,
    demonstrator: str | None,
    progress: Progress,
) -> Path:
    """Gives the policy's file, in `out/<method>/<env>_<seed>`. The same run, if finished, is kept."""
    method = "bc" if isinstance(options, CloneOptions) else "airl"
    if isinstance(options, AirlOptions):
        _check_airl(lessons, options)
    options = options.settled(lessons.sight)
    path = out / method / f"{lessons.env.id.replace('/', '-')}_{seed}" / FILE_NAMES[method]
    teacher, history, rng = (
        describe_teacher(lessons, demonstrator),
        _History(progress),
        np.random.default_rng(seed),
    )
    record = partial(
        PolicyRecord,
        method=method,
        env=lessons.env,
        seed=seed,
        teacher=teacher,
        options=asdict(options),
        history=history.curves,
        notes=list(lessons.notes),
    )
    if _is_finished(path, record(step=0)):
        return path
    with lessons.steps(progress) as steps:
        if isinstance(options, CloneOptions):
            clone = fit_clone(lessons, steps, options, rng, history)
            best_step = min(history.curves["clone_validation_loss"], key=lambda point: point[1])[0]
            parts = record(
                step=int(best_step),
                network=clone.network,
                vocabulary=clone.vocabulary,
                missions=clone.missions,
            )
            write_policy(path, parts, clone.weights)
            return path
        for snapshot in train_airl(lessons, steps, options, rng, history):
            for name, accuracy in snapshot.pair_accuracy.items():
                history.curves.setdefault(f"{name}_pair_accuracy", []).append(
                    [snapshot.step, round(accuracy, 5)]
                )
            _write_rewards(path.parent, snapshot, lessons, options, seed, teacher, history)
            # Last, since it says whether the run is finished.
            write_policy(
                path,
                record(step=snapshot.step, finished=snapshot.finished, network=snapshot.network),
                snapshot.weights,
            )
    return path


def _check_airl(lessons: Lessons, options: AirlOptions) -> None:
    if lessons.sight == "missions":
        raise UsageError(
            f"AIRL learns from vectors or Atari frames, and {lessons.env.id} has missions. Use bc."
        )
    if lessons.sight == "vectors" and (used := [name for name in _FRAME_OPTIONS if getattr(options, name)]):
        raise UsageError(
            f"{used[0]} applies to Atari frames, and {lessons.env.id} gives vectors. Leave it out."
        )
    if lessons.sight == "frames" and isinstance(lessons.action_space, spaces.Box):
        raise UsageError(
            f"AIRL on frames needs discrete actions, and those of {lessons.env.id} are not. Use bc."
        )


def _is_finished(path: Path, wanted: PolicyRecord) -> bool:
    if not os.path.lexists(path):
        # Found out now, not after the training.
        if (
            not os.access(above := next(p for p in path.parents if os.path.lexists(p)), os.W_OK)
            or not above.is_dir()
        ):
            raise UsageError(
                f"{path} cannot be written: {above} is a file, or read-only. Choose another place."
            )
        return False
    found = read_policy_record(path)
    compared = {
        "demonstrations": (found.teacher.content, wanted.teacher.content),
        "options": (found.options, wanted.options),
        "env settings": (found.env, wanted.env),
    }
    if changed := [name for name, (old, new) in compared.items() if old != new]:
        raise UsageError(
            f"{path.parent} holds a run with other {changed[0]}. Choose another folder, or remove it."
        )
    return found.finished


def _write_rewards(
    folder: Path,
    snapshot: Snapshot,
    lessons: Lessons,
    options: AirlOptions,
    seed: int,
    teacher: Teacher,
    history: _History,
) -> None:
    observations, actions = view_of(lessons.env)[:2]
    episodes = [episode for one in lessons.sets for episode in one.episodes][:_MOST_FINGERPRINTS]
    losses = {point[0]: point[1] for point in history.curves["discriminator_loss"]}
    for name, members in (("unshaped", (snapshot.g,)), ("shaped", (snapshot.g, snapshot.h))):
        checks = history.curves[f"{name}_pair_accuracy"]
        record = FitRecord(
            method=airl_rewards.METHOD,
            env=lessons.env.id,
            observation_shape=list(
                observations.shape or () if snapshot.design else [spaces.flatdim(observations)]
            ),
            action_size=spaces.flatdim(actions),
            one_hot_actions=isinstance(actions, spaces.Discrete),
            options={**asdict(options), "seed": seed, "design": snapshot.design and asdict(snapshot.design)},
            sources={Path(one.source).name: one.name for one in lessons.sets},
            demonstrations=[fingerprint(episode) for episode in episodes],
            best_demonstration=max(teacher.returns, default=None),
            history={
                "update": [step for step, _ in checks],
                "loss": [losses[step] for step, _ in checks],
                "held_out_accuracy": [accuracy for _, accuracy in checks],
            },
            held_out_accuracy=snapshot.pair_accuracy[name],
            notes=[*lessons.notes, airl_rewards.NOTES[name]],
        )
        write_fitted(folder / airl_rewards.FILE_NAMES[name], FittedReward(record=record, members=members))
