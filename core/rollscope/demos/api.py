"""Opening demonstrations, generating them from the BabyAI bot or any policy, and the workspace's sets."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from rollscope.demos.env_facts import check_one_env, env_facts, within_actions
from rollscope.demos.job import PARTIAL, VALID, Generation
from rollscope.demos.options import BOT, POSITIONS, GenerationOptions
from rollscope.demos.plan import GenerationPlan, Keep, Source
from rollscope.demos.results import DemoSet, GeneratedDemos
from rollscope.demos.workers import in_workers, make_piece, read_shard, reporting, through_launcher
from rollscope.errors import MismatchError, MissingExtraError, UsageError
from rollscope.files import PathLike
from rollscope.formats.demonstrations.reading import KIND, open_demonstrations
from rollscope.formats.demonstrations.recording import GRID_ACTIONS
from rollscope.formats.demonstrations.writing import TARGETS, check_extra, check_replaceable, choose_format
from rollscope.formats.items import Item
from rollscope.options import check_whole_number, checked_arguments, with_options
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.specs import Json, PolicySpec, digest
from rollscope.user_code import import_modules
from rollscope.workspace.cluster.choice import cluster_for
from rollscope.workspace.folders import library_items, source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.planning import plan_weightless, resolve_named_env
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import JobContext, default_workers

DEMOS_JOB = JobKind("demos", lambda job: from_json(GeneratedDemos, job.result))
Model = PathLike | Item
_SET_NAME = re.compile(r"\w[\w.-]{0,119}", re.ASCII)
_JOYSTICK = 18
# (episodes, validation episodes, seed): BabyAI's own on its levels, and those of `rollout` elsewhere.
_BABYAI_DEFAULTS, _OTHER_DEFAULTS = (1000, 512, 1), (20, 0, 0)


@checked_arguments
def open_demos(path: PathLike, *, env: str | None = None) -> DemoSet:
    """Open demonstrations in any format that docs/demos.md lists. A bad episode is left out, with a note.

    Args:
        env: the env that they were recorded in, where neither the file nor its path says.
    """
    source = source_path(path)
    contents = open_demonstrations(source).in_env(env)
    names: tuple[str, ...] = GRID_ACTIONS if contents.kind == "grids" else ()
    if contents.env and (env or not names):
        try:
            quick = open_workspace().runner.quick
            facts = quick.submit(env_facts, contents.env, contents.env_kwargs, contents.wrappers).result()
            # The Grand Challenge's players had a whole joystick, whatever the game needs.
            if contents.has_actions and not (facts.kind == "frames" and contents.action_count == _JOYSTICK):
                contents, names = within_actions(contents, facts, source), names or facts.action_names
        except (UsageError, MismatchError, MissingExtraError) as error:
            if env:
                raise
            note = f"The actions were not checked against {contents.env}: {error}"
            kept = None if isinstance(error, MismatchError) else contents.env
            contents = replace(contents, env=kept, notes=(*contents.notes, note))
    return DemoSet(source, contents, np.arange(len(contents.episodes)), names, env)


def partner_of(path: Path) -> Path | None:
    """A training set's validation set, or the other way round."""
    stem = path.stem.removesuffix("_valid") if path.stem.endswith("_valid") else f"{path.stem}_valid"
    partner = path.parent / f"{stem}{path.suffix}"
    return partner if stem and partner.exists() else None


@with_options
def generate_demos(
    *,
    model: Model | Sequence[Model] = BOT,
    path: PathLike | None = None,
    overwrite: bool = False,
    options: GenerationOptions,
    cluster: str | None = None,
    imports: Sequence[str] = (),
    progress: Progress | None = None,
) -> GeneratedDemos:
    """Record demonstrations to a file.

    The output is the same for any number of `jobs` and on a `cluster`, and an interrupted run resumes.

    Args:
        model: `BOT`, `random`, `noop`, a checkpoint or a folder of them, or several of those.
        path: a file, or a bare name for `$BABYAI_STORAGE/demos/<name>.pkl`.
        overwrite: replace a file that Rollscope did not write.
    """
    import_modules(imports)
    models = [model] if isinstance(model, str | os.PathLike | Item) else list(model)
    return start_generation(models, path, options, overwrite=overwrite, cluster=cluster).wait(progress)


def start_generation(
    models: Sequence[Model],
    path: PathLike | None,
    options: GenerationOptions,
    *,
    overwrite: bool = False,
    cluster: str | None = None,
    launcher: Sequence[str] = (),
    shard_timeout: float = 600,
) -> Job[GeneratedDemos]:
    """Only the command line gives a `launcher`."""
    if launcher and cluster_for(cluster):
        raise UsageError("--job-script and --cluster each say where episodes run. Give one of them.")
    plan = plan_generation(models, path, options, overwrite=overwrite)
    runner, count = open_workspace().runner, None if options.jobs is None else max(options.jobs, 1)

    def body(job: JobContext) -> Json:
        generation = Generation(job, plan, options.save_interval)
        if launcher:
            shards = partial(through_launcher, launcher, count or default_workers(), shard_timeout, plan)
            return asdict(generation.run(shards))
        with runner.episode_workers(job, count) as workers:
            return asdict(generation.run(partial(in_workers, workers, plan)))

    return DEMOS_JOB.start(plan.path.name, {"path": str(plan.path)}, body, cluster=cluster)


def run_shard(file: Path) -> int:
    """What `rollscope demos --shard FILE` does. Returns the number of demonstrations made."""
    plan, pieces = read_shard(file)
    with reporting(file):
        for piece in pieces:
            make_piece(plan, piece)
    return sum(piece.size for piece in pieces)


def plan_generation(
    models: Sequence[Model], path: PathLike | None, options: GenerationOptions, *, overwrite: bool = False
) -> GenerationPlan:
    """Check a request, and work out every episode's spec."""
    records = _records(models, options)
    specs, quick = [record.spec for record in records if record.spec], open_workspace().runner.quick
    env = specs[0].env
    quick.submit(check_one_env, [spec.env for spec in specs], "These policies").result()
    facts = quick.submit(env_facts, env).result()
    babyai = facts.kind == "grids"
    if BOT in models and not (babyai and env.id.startswith("BabyAI-")):
        raise MismatchError(f"The bot plays BabyAI levels, not {env.id}. Give another model.")
    given = (options.episodes, options.valid_episodes, options.seed)
    episodes, valid_episodes, seed = (
        default if value is None else value
        for value, default in zip(given, _BABYAI_DEFAULTS if babyai else _OTHER_DEFAULTS, strict=True)
    )
    check_whole_number("shift", options.shift, 0, POSITIONS - episodes)
    epsilons = dict.fromkeys(map(float, options.epsilons))
    mode = options.mode or ("sample" if babyai else None)
    keep = options.keep or ("successes" if babyai and options.above is None else "all")
    target = _target(path, env.id, options.format)
    sources = tuple(
        Source(record.name, replace(spec, epsilon=epsilon, mode=mode or spec.mode))
        for epsilon in epsilons
        for record, spec in zip(records, specs, strict=True)
    )
    plan = GenerationPlan(
        sources=sources,
        kind=facts.kind,
        action_count=facts.action_count,
        episodes=episodes,
        valid_episodes=valid_episodes,
        seed=seed,
        shift=options.shift,
        keep=Keep(
            successes_only=keep == "successes",
            above=options.above,
            most_steps=options.filter_steps or None,
            on_exception=options.on_exception,
        ),
        path=target,
        overwrite=overwrite,
        format=choose_format(target, facts.kind, asked=options.format, ladder=len(epsilons) > 1),
        notes=tuple(dict.fromkeys(note for record in records for note in record.notes)),
    )
    _check_output(plan)
    return plan


def file_name_for(env: str) -> str:
    return re.sub(r"[^\w.-]+", "-", env) + "_agent"


def saved_sets() -> list[Item]:
    """Those that the dashboard generated or saved. They lie in the workspace, never in a user's folder."""
    folder = _own_folder()
    return [item for item in library_items([folder]) if item.kind == KIND] if folder.is_dir() else []


def new_set_path(name: str, form: str | None = None) -> Path:
    """Where a set of this name goes. The name comes from the browser, so it cannot leave the folder."""
    if not _SET_NAME.fullmatch(name := name.strip()):
        raise UsageError(f"'{name}' cannot name a set. Use letters, digits, dots, dashes and underscores.")
    suffix = TARGETS[form].suffix if form else ".pkl"
    path = _own_folder() / (name.removesuffix(suffix) + suffix)
    if path.exists():
        raise UsageError(f"There is a set named {path.name} already. Choose another name.")
    return path


def training_path(selected: DemoSet, whole: DemoSet) -> Path:
    """The file to train on. That of a selection is named after its episodes, and may not be written yet."""
    if len(selected) == len(whole):
        return whole.path
    stem = re.sub(r"[^\w-]+", "-", whole.path.stem, flags=re.ASCII)[:80]
    mark = digest([str(whole.path), whole.path.stat().st_mtime_ns, selected.numbers.tolist()])[:6]
    # A pickle would lose what these two hold.
    suffix = TARGETS[form].suffix if (form := whole.contents.format) in ("minari", "lmdb") else ".pkl"
    return _own_folder() / f"{stem}_{len(selected)}_of_{len(whole)}_{mark}{suffix}"


def _own_folder() -> Path:
    return open_workspace().root / "demos"


def _records(models: Sequence[Model], asked: GenerationOptions) -> list[RolloutRecord]:
    options, steps = RolloutOptions(mode=asked.mode, max_steps=asked.max_steps), asked.steps
    overrides, workers = Overrides(env=asked.env), open_workspace().runner.quick
    others = [model for model in models if model != BOT]
    records = RolloutPlanner(overrides, options).plan(others) if others or not models else []
    if BOT in models:
        if asked.env is None:
            raise UsageError("The bot needs a level to play. Choose one (--env), such as BabyAI-GoToObj-v0.")
        level = workers.submit(resolve_named_env, overrides).result()
        bot = workers.submit(plan_weightless, BOT, PolicySpec(kind="bot"), *level, options).result()
        records.insert(0, bot)
    if steps is not None:
        records = [one for one in records if one.step is None or steps[0] <= one.step <= steps[1]]
        if not records:
            raise UsageError(f"No checkpoint has a step from {steps[0]} to {steps[1]}. Widen the range.")
    if refused := [str(record.error) for record in records if record.spec is None]:
        raise UsageError("\n".join(list(dict.fromkeys(refused))[:5]))
    return records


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
        raise UsageError(f"These cannot be generated straight into {plan.path.name}. Convert them later.")
    check_extra(plan.format)
    for ending in ("", PARTIAL, *([VALID] if plan.valid_episodes else [])):
        check_replaceable(plan.path_with(ending))
        plan.output(ending)
