"""Generating demonstrations from the BabyAI bot or any policy."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rollscope.demos.env_facts import env_facts
from rollscope.demos.job import PARTIAL, VALID, generate, in_workers
from rollscope.demos.plan import GenerationPlan, Keep, OnException, Source
from rollscope.demos.seeds import POSITIONS, SEEDS
from rollscope.demos.shards import through_launcher
from rollscope.errors import MismatchError, UsageError
from rollscope.files import PathLike
from rollscope.formats.demonstrations.writing import TARGETS, check_extra, check_replaceable, choose_format
from rollscope.formats.items import Item
from rollscope.forwarding import options_of
from rollscope.options import check_whole_number
from rollscope.progress import Progress
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.specs import ActionMode, PolicySpec
from rollscope.user_code import import_modules
from rollscope.workspace.cluster.choice import cluster_for
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.planning import plan_weightless, resolve_named_env
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import JobContext, default_workers

DEMOS_JOB = JobKind("demos", lambda job: GeneratedDemos(**job.result))
BOT = "BOT"
Model = PathLike | Item
_MOST_JOBS = 1024
# (episodes, validation episodes, seed): BabyAI's own on its levels, and those of `rollout` elsewhere.
_BABYAI_DEFAULTS, _OTHER_DEFAULTS = (1000, 512, 1), (20, 0, 0)


@dataclass(frozen=True, kw_only=True)
class GeneratedDemos:
    path: str
    format: str
    episodes: int
    dropped: int
    """Attempts that were not kept."""
    valid_path: str | None
    valid_episodes: int
    valid_dropped: int
    lengths: Mapping[str, float]
    """`mean`, `std`, `min` and `max`, of the training set."""
    resumed: int
    """Demonstrations that an interrupted run had made already."""
    demos_per_second: float
    notes: Sequence[str]


def plan_generation(
    *,
    env: str | None = None,
    model: Model | Sequence[Model] = BOT,
    path: PathLike | None = None,
    episodes: int | None = None,
    valid_episodes: int | None = None,
    seed: int | None = None,
    shift: int = 0,
    mode: ActionMode | None = None,
    epsilons: Sequence[float] = (0.0,),
    steps: tuple[int, int] | None = None,
    keep: Literal["all", "successes"] | None = None,
    above: float | None = None,
    filter_steps: int = 0,
    on_exception: OnException = "warn",
    max_steps: int | None = None,
    format: str | None = None,
    overwrite: bool = False,
    imports: Sequence[str] = (),
) -> GenerationPlan:
    """Check a request, and work out every episode's spec. docs/demos.md has the defaults.

    Args:
        model: `BOT`, `random`, `noop`, a checkpoint or a folder of them, or several of those.
        path: a file, or a bare name for `$BABYAI_STORAGE/demos/<name>.pkl`.
        episodes: for each policy at each of the `epsilons`.
        shift: start this many positions further on in the training set.
        steps: keep only checkpoints whose training step lies in this range, both ends included.
        above: keep only episodes whose return is higher.
        filter_steps: keep only episodes of at most this many steps; 0 for no limit.
        overwrite: replace a file that Rollscope did not write.
    """
    _check_choices(keep, above, on_exception, epsilons)
    check_whole_number("The most steps to keep", filter_steps, 0, 10**9)
    import_modules(imports)
    models = [model] if isinstance(model, str | os.PathLike | Item) else list(model)
    records = _records(models, env, RolloutOptions(mode=mode, max_steps=max_steps), steps)
    specs = [record.spec for record in records if record.spec]
    facts = open_workspace().runner.quick.submit(env_facts, specs[0].env).result()
    babyai = facts.kind == "grids"
    if BOT in models and not (babyai and specs[0].env.id.startswith("BabyAI-")):
        raise MismatchError(f"The bot plays BabyAI levels, not {specs[0].env.id}. Give another model.")
    defaults = _BABYAI_DEFAULTS if babyai else _OTHER_DEFAULTS
    episodes, valid_episodes, seed = (
        default if given is None else given
        for given, default in zip((episodes, valid_episodes, seed), defaults, strict=True)
    )
    check_whole_number("The number of episodes", episodes, 1, POSITIONS)
    check_whole_number("The number of validation episodes", valid_episodes, 0, POSITIONS)
    check_whole_number("The seed", seed, 0, SEEDS - 1)
    check_whole_number("The shift", shift, 0, POSITIONS - episodes)

    target = _target(path, specs[0].env.id, format)
    ladder = len(set(epsilons)) > 1
    plan = GenerationPlan(
        sources=tuple(
            Source(
                record.name, replace(spec, epsilon=float(e), mode=mode or ("sample" if babyai else spec.mode))
            )
            for e in dict.fromkeys(epsilons)
            for record, spec in zip(records, specs, strict=True)
        ),
        kind=facts.kind,
        action_count=facts.action_count,
        episodes=int(episodes),
        valid_episodes=int(valid_episodes),
        seed=int(seed),
        shift=int(shift),
        keep=Keep(
            successes_only=keep == "successes" or (keep is None and above is None and babyai),
            above=above,
            most_steps=int(filter_steps) or None,
            on_exception=on_exception,
        ),
        path=target,
        overwrite=overwrite,
        format=choose_format(target, facts.kind, asked=format, ladder=ladder),
        notes=tuple(dict.fromkeys(note for record in records for note in record.notes)),
    )
    _check_output(plan)
    return plan


@options_of(plan_generation)
def generate_demos(
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    save_interval: int = 10_000,
    progress: Progress | None = None,
    **options: Any,
) -> GeneratedDemos:
    """Record demonstrations to a file. docs/demos.md has the defaults.

    The output is the same for any number of `jobs` and on a `cluster`, and an interrupted run resumes.
    """
    return start_generation(
        plan_generation(**options), jobs=jobs, cluster=cluster, save_interval=save_interval
    ).wait(progress)


def start_generation(
    plan: GenerationPlan,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    save_interval: int = 10_000,
    launcher: Sequence[str] = (),
    shard_timeout: float = 600,
) -> Job[GeneratedDemos]:
    """Only the command line gives a `launcher`."""
    check_whole_number("The number of jobs", 0 if jobs is None else jobs, 0, _MOST_JOBS)
    check_whole_number("The save interval", save_interval, 0, 10**9)
    if launcher and cluster_for(cluster):
        raise UsageError("--job-script and --cluster each say where episodes run. Give one of them.")
    runner, count = open_workspace().runner, None if jobs is None else max(jobs, 1)

    def body(job: JobContext) -> dict[str, Any]:
        if launcher:
            shards = partial(through_launcher, launcher, count or default_workers(), shard_timeout, plan)
            return generate(job, plan, shards, save_interval)
        with runner.episode_workers(job, count) as episode_workers:
            return generate(job, plan, partial(in_workers, episode_workers, plan), save_interval)

    return DEMOS_JOB.start(plan.path.name, {"path": str(plan.path)}, body, cluster=cluster)


def _check_choices(
    keep: object, above: float | None, on_exception: object, epsilons: Sequence[float]
) -> None:
    if keep not in (None, "all", "successes"):
        raise UsageError(f"What to keep is '{keep}'. Give 'all' or 'successes'.")
    if on_exception not in ("warn", "crash"):
        raise UsageError(f"What to do on an exception is '{on_exception}'. Give 'warn' or 'crash'.")
    if above is not None and not math.isfinite(above):
        raise UsageError(f"The return to beat is {above}. Give a finite number.")
    if not epsilons or not all(0 <= epsilon <= 1 for epsilon in epsilons):
        raise UsageError(f"The noise levels are {list(epsilons)}. Give probabilities, from 0 to 1.")


def _records(
    models: Sequence[Model], env: str | None, options: RolloutOptions, steps: tuple[int, int] | None
) -> list[RolloutRecord]:
    overrides, workers = Overrides(env=env), open_workspace().runner.quick
    others = [model for model in models if model != BOT]
    records = RolloutPlanner(overrides, options).plan(others) if others or not models else []
    if BOT in models:
        if env is None:
            raise UsageError("The bot needs a level to play. Choose one (--env), such as BabyAI-GoToObj-v0.")
        level = workers.submit(resolve_named_env, overrides).result()
        records.insert(
            0, workers.submit(plan_weightless, BOT, PolicySpec(kind="bot"), *level, options).result()
        )
    if steps is not None:
        records = [one for one in records if one.step is None or steps[0] <= one.step <= steps[1]]
        if not records:
            raise UsageError(f"No checkpoint has a step from {steps[0]} to {steps[1]}. Widen the range.")
    if refused := [str(record.error) for record in records if record.spec is None]:
        raise UsageError("\n".join(list(dict.fromkeys(refused))[:5]))
    if len(envs := sorted({record.spec.env.id for record in records if record.spec})) > 1:
        raise UsageError(f"One set is of one env, but these policies play {' and '.join(envs)}. Give fewer.")
    return records


def file_name_for(env: str) -> str:
    return re.sub(r"[^\w.-]+", "-", env) + "_agent"


def _target(path: PathLike | None, env: str, form: str | None) -> Path:
    text = file_name_for(env) if path is None else os.fspath(path)
    if not text.strip() or "\0" in text or not Path(text).name or len(os.fsencode(Path(text).name)) > 200:
        raise UsageError("The name of the output is empty or not valid. Give a file's name.")
    is_name = not isinstance(path, os.PathLike) and not os.path.dirname(text)  # noqa: PTH120  Keeps `./`.
    if is_name and not text.lower().endswith((".pkl", ".lmdb", ".npy")):
        text = f"{os.environ.get('BABYAI_STORAGE', '.')}/demos/{text}"
    if not text.lower().endswith((".pkl", ".lmdb", ".npy")):
        text = text.rstrip("/") + (TARGETS[form].suffix if form in TARGETS else ".pkl")
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111  These never raise.


def _check_output(plan: GenerationPlan) -> None:
    """Before any work is done, not after hours of it."""
    several = len(plan.sources) * max(plan.episodes, plan.valid_episodes) > 1
    if plan.format == "lmdb-pairs" or (plan.path.suffix.lower() == ".npy" and several):
        raise UsageError(
            f"These cannot be generated straight into {plan.path.name}. Convert them afterwards."
        )
    check_extra(plan.format)
    for ending in ("", PARTIAL, *([VALID] if plan.valid_episodes else [])):
        check_replaceable(plan.path_with(ending))
        plan.output(ending)
