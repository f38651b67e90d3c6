"""The `Trainer` of cloning and AIRL: from a dataset to the files of a run folder."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces

from rollscope.demos.env_facts import changes_the_task
from rollscope.envs.factory import view_of
from rollscope.errors import UsageError
from rollscope.formats.checkpoints.policy_files import FILE_NAMES, PolicyRecord, Teacher, write_policy
from rollscope.formats.reward_files.fitted import FitRecord, FittedReward, write_fitted
from rollscope.imitation.airl import Snapshot, train_airl
from rollscope.imitation.clones import FittedClone, fit_clone
from rollscope.imitation.dataset import Dataset, describe_teacher, gather_dataset
from rollscope.imitation.options import AirlOptions, CloneOptions
from rollscope.learning.cloning import action_targets
from rollscope.learning.episode_sets import fingerprint
from rollscope.learning.protocol import Demos, Run, RunPlan
from rollscope.learning.saved_state import Fields, SavedRun
from rollscope.progress import Progress, no_progress
from rollscope.rewards.models import airl_rewards
from rollscope.specs import digest

_MOST_FINGERPRINTS = 1000
_FRAME_OPTIONS = ("mlp", "vae_steps", "newest_frame", "score_only")
# Every seed is planned from the same demonstrations, which can be slow to read.
_planned: WeakKeyDictionary[Demos, tuple[Dataset, Teacher]] = WeakKeyDictionary()


@dataclass
class _History:
    """A `Progress` that keeps the metrics that pass through it."""

    progress: Progress
    curves: dict[str, list[list[float]]] = field(default_factory=dict)

    def __call__(self, done: int, total: int, **metrics: float) -> None:
        for name, value in metrics.items():
            self.curves.setdefault(name, []).append([done, float(f"{value:.5g}")])
        self.progress(done, total, **metrics)


def plan(options: CloneOptions | AirlOptions, run: Run, /) -> RunPlan:
    if run.demos not in _planned:
        dataset = gather_dataset(run.demos.rollouts, run.demos.files, options.env)
        _planned[run.demos] = dataset, describe_teacher(dataset, None)
    dataset, teacher = _planned[run.demos]
    check_dataset(dataset, options)
    inputs = {"demos": teacher.content}
    # A run that was trained without these wrappers must not pass for this one.
    if wrappers := [asdict(one) for one in dataset.env.wrappers if changes_the_task(one)]:
        inputs["wrappers"] = digest(wrappers)
    return RunPlan(folder=run.zoo_folder(dataset.env.id), inputs=inputs)


def train(
    options: CloneOptions | AirlOptions, run: Run, folder: Path, progress: Progress = no_progress, /
) -> None:
    dataset = gather_dataset(run.demos.rollouts, run.demos.files, options.env)
    learn_from(dataset, options, run, folder, progress)


def check_dataset(dataset: Dataset, options: CloneOptions | AirlOptions) -> None:
    dataset.held_out_episodes(options.validation_share, np.random.default_rng(0))
    action_targets(np.asarray(dataset.sets[0].episodes[0].actions), dataset.action_space)
    if isinstance(options, AirlOptions):
        _check_airl(dataset, options)


def learn_from(
    dataset: Dataset, options: CloneOptions | AirlOptions, run: Run, folder: Path, progress: Progress
) -> None:
    """The policy's file is written at every check."""
    options, path = options.settled(dataset.input_kind), folder / FILE_NAMES[run.method]
    teacher, history = describe_teacher(dataset, run.demos.demonstrator), _History(progress)
    rng, saved = np.random.default_rng(run.seed), SavedRun(folder)
    saved.keep(history=Fields(history, "curves"))
    record = partial(
        PolicyRecord,
        method=run.method,
        env=dataset.env,
        seed=run.seed,
        teacher=teacher,
        options=options.recorded(),
        history=history.curves,
        notes=list(dataset.notes),
    )

    def write_clone(clone: FittedClone, is_last: bool) -> None:
        best_step = min(history.curves["clone_validation_loss"], key=lambda point: point[1])[0]
        written = record(step=int(best_step), finished=is_last, network=clone.network)
        write_policy(
            path, replace(written, vocabulary=clone.vocabulary, missions=clone.missions), clone.weights
        )

    with dataset.steps(progress) as steps:
        if isinstance(options, CloneOptions):
            fit_clone(dataset, steps, options, rng, history, saved, write_clone)
            return
        for snapshot in train_airl(dataset, steps, options, rng, history, saved):
            for name, accuracy in snapshot.pair_accuracy.items():
                curve = history.curves.setdefault(f"{name}_pair_accuracy", [])
                curve.append([snapshot.step, round(accuracy, 5)])
            written = record(step=snapshot.step, finished=snapshot.finished, network=snapshot.network)
            _write_rewards(folder, snapshot, dataset, options, written)
            write_policy(path, written, snapshot.weights)


def _check_airl(dataset: Dataset, options: AirlOptions) -> None:
    kind, env = dataset.input_kind, dataset.env.id
    if kind == "missions":
        raise UsageError(f"AIRL learns from vectors or Atari frames, and {env} has missions. Use bc.")
    if kind == "vectors" and (used := [name for name in _FRAME_OPTIONS if getattr(options, name)]):
        raise UsageError(f"{used[0]} applies to Atari frames, and {env} gives vectors. Leave it out.")
    if kind == "frames" and isinstance(dataset.action_space, spaces.Box):
        raise UsageError(f"AIRL on frames needs discrete actions, and those of {env} are not. Use bc.")


def _write_rewards(
    folder: Path, snapshot: Snapshot, dataset: Dataset, options: AirlOptions, policy: PolicyRecord
) -> None:
    observations, actions = view_of(dataset.env)[:2]
    episodes = [episode for one in dataset.sets for episode in one.episodes][:_MOST_FINGERPRINTS]
    losses = {point[0]: point[1] for point in policy.history["discriminator_loss"]}
    shape = (observations.shape or ()) if snapshot.design else [spaces.flatdim(observations)]
    design = snapshot.design and asdict(snapshot.design)
    for name, members in (("unshaped", (snapshot.g,)), ("shaped", (snapshot.g, snapshot.h))):
        checks = policy.history[f"{name}_pair_accuracy"]
        record = FitRecord(
            method=airl_rewards.METHOD,
            env=dataset.env.id,
            observation_shape=list(shape),
            action_size=spaces.flatdim(actions),
            one_hot_actions=isinstance(actions, spaces.Discrete),
            options={**options.recorded(), "seed": policy.seed, "design": design},
            sources={Path(one.source).name: one.name for one in dataset.sets},
            demonstrations=[fingerprint(episode) for episode in episodes],
            best_demonstration=max(policy.teacher.returns, default=None),
            history={
                "update": [step for step, _ in checks],
                "loss": [losses[step] for step, _ in checks],
                "held_out_accuracy": [accuracy for _, accuracy in checks],
            },
            held_out_accuracy=snapshot.pair_accuracy[name],
            notes=[*dataset.notes, airl_rewards.NOTES[name]],
        )
        write_fitted(folder / airl_rewards.FILE_NAMES[name], FittedReward(record=record, members=members))
