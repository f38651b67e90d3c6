"""Launching rollouts, and finding the ones that have run."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rollscope.api.forwarding import options_of
from rollscope.api.jobs import Job
from rollscope.api.questions import Answer, is_question
from rollscope.api.rollout_results import Rollout, Rollouts
from rollscope.api.sources import PolicySource, RolloutPlanner
from rollscope.checking import checked_arguments
from rollscope.errors import UsageError
from rollscope.files import PathLike, existing_path
from rollscope.formats.plan import READING_PARTS, Overrides
from rollscope.policies.protocol import Policy
from rollscope.progress import Progress
from rollscope.specs import ActionMode
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.planning import RolloutOptions, check_whole_number
from rollscope.workspace.read_only import require_writable
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord

ROLLOUT_JOB = "rollout"
_MOST_WORKERS = 256


class NothingToRunError(UsageError):
    """Every policy was refused before launch."""

    def __init__(self, refused: Rollouts) -> None:
        super().__init__("\n".join(dict.fromkeys(str(rollout.error) for rollout in refused)))
        self.refused = refused


class RolloutJob(Job):
    """Rollouts running in the background. After a cancellation, the same request runs only the rest."""

    def results(self) -> Rollouts:
        """The episodes that have finished so far."""
        return Rollouts(tuple(map(find_rollout, self._record().request["rollouts"])))

    def wait(self, progress: Progress | None = None) -> Rollouts:
        self._result(progress)
        return self.results()


@checked_arguments
def start_rollout(
    *policies: PolicySource,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: int = 20,
    seed: int = 0,
    mode: ActionMode | None = None,
    epsilon: float = 0.0,
    max_steps: int | None = None,
    statistics: PathLike | None = None,
    network: str | None = None,
    reading: str | None = None,
    activation: str | None = None,
    squash: str | None = None,
    action_scale: str | float | None = None,
    outputs: str | None = None,
    norm_order: str | None = None,
    pixels: str | None = None,
    obs_clip: float | None = None,
    obs_epsilon: float | None = None,
    imports: Sequence[str] = (),
    workers: int | None = None,
    cluster: str | None = None,
) -> RolloutJob:
    """Roll policies out in the background. Episodes that are already stored are not run again.

    Args:
        policies: checkpoints, folders of them, `hf:owner/repo`, `noop`, `random`, or functions from an
            observation to an action. One that fails gets an `error`; the others go on.
        env: a Gymnasium id. By default, each checkpoint plays in the env that it was trained on.
        env_kwargs: JSON values for the env's constructor.
        seed: episode i starts from `reset(seed=seed + i)`, so all policies share their start states.
        mode: `greedy` or `sample`. The default is greedy, and sampled on Atari.
        epsilon: the chance, at each step, of a uniform random action.
        max_steps: cut episodes here and mark them. By default the env's own limit, or else 10,000.
        statistics: a file of normalisation statistics to use in place of the run's own, or `none`.
        network: `module:Class`, the network that a bare state dict belongs to.
        reading: how bare weights are run, such as `relu,tanh,bounds`. It is remembered for their run, until
            `auto` is given. By default their files and a trial settle it, or the `error` lists the choices.
        activation: between the layers of bare weights. This and the next seven each fix a part of a reading.
        squash: `tanh` or `linear`, on continuous outputs.
        action_scale: `bounds`, `unscaled`, `twice`, `saved`, or a factor.
        outputs: `logits` or `values`, for sampling discrete actions.
        norm_order: a layer or batch normalisation comes `before` the activation, or `after`.
        pixels: `unit` divides them by 255, and `bytes` does not.
        obs_clip: where the saved observation scaler clips; 0 for nowhere.
        obs_epsilon: that scaler's epsilon.
        imports: your modules that register envs or define wrappers and networks.
        workers: how many processes to use. The results do not depend on it.
        cluster: the address of a Dask scheduler to run the episodes on.

    Raises:
        UsageError: for a bad argument, or if no policy at all can be run and none has a question.
    """
    planner = rollout_planner(
        env=env,
        env_kwargs=env_kwargs,
        statistics=statistics,
        network=network,
        reading=reading,
        activation=activation,
        squash=squash,
        action_scale=action_scale,
        outputs=outputs,
        norm_order=norm_order,
        pixels=pixels,
        obs_clip=obs_clip,
        obs_epsilon=obs_epsilon,
        imports=imports,
        episodes=episodes,
        seed=seed,
        mode=mode,
        epsilon=epsilon,
        max_steps=max_steps,
    )
    records = planner.plan(policies)
    if all(record.spec is None and not is_question(record) for record in records):
        raise NothingToRunError(Rollouts(tuple(Rollout(record, ()) for record in records)))
    return launch_records(records, workers=workers, cluster=cluster, objects=planner.objects)


@options_of(start_rollout)
def roll_out(*policies: PolicySource, progress: Progress | None = None, **options: Any) -> Rollouts:
    """Roll policies out and wait for the results."""
    return start_rollout(*policies, **options).wait(progress)


def rollout_planner(
    *,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    statistics: PathLike | None = None,
    network: str | None = None,
    reading: str | None = None,
    imports: Sequence[str] = (),
    **options: Any,
) -> RolloutPlanner:
    """Checks the options of `start_rollout`. The rest are parts of a reading, or `RolloutOptions`."""
    parts = {part: options.pop(part, None) for part in READING_PARTS}
    episodes = RolloutOptions(**options)
    overrides = Overrides(
        env=env,
        env_kwargs=_as_json(env_kwargs or {}),
        statistics=_statistics_path(statistics),
        network=network,
        reading=reading,
        **parts,
    )
    overrides.chosen_parts()
    import_modules(imports)
    return RolloutPlanner(overrides, episodes)


def check_workers(workers: int | None) -> None:
    if workers is not None:
        check_whole_number("The number of workers", workers, 1, _MOST_WORKERS)


def launch_records(
    records: Sequence[RolloutRecord],
    *,
    kind: str = ROLLOUT_JOB,
    title: str | None = None,
    request: Mapping[str, Any] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    objects: Mapping[str, Policy] | None = None,
) -> RolloutJob:
    """Start a job for rollouts that are already planned. Only those of the default kind are listed on
    the Rollouts page; `request` is kept with the job for the page that owns it."""
    require_writable("launch a job")
    check_workers(workers)
    workspace = open_workspace()
    workspace.rollouts.save(records)
    job_id = workspace.runner.start(
        kind,
        title or _title(records),
        {**(request or {}), "rollouts": [record.id for record in records]},
        lambda job: run_rollouts(workspace, job, records, workers=workers, objects=objects),
        cluster=cluster,
    )
    return RolloutJob(job_id)


def can_resume(job: JobRecord) -> bool:
    if job.state in ("running", "done") or "rollouts" not in job.request or "watch" in job.request:
        return False
    specs = [open_workspace().rollouts.get(rollout_id).spec for rollout_id in job.request["rollouts"]]
    return not any(spec.policy.kind == "python" or spec.is_outdated for spec in specs if spec)


def resume_job(job: JobRecord) -> RolloutJob:
    """Run the episodes that a cancelled, interrupted or failed job still lacks."""
    records = map(open_workspace().rollouts.get, job.request["rollouts"])
    retried = [record if record.spec is None else replace(record, error=None) for record in records]
    return launch_records(retried, kind=job.kind, title=job.title, request=job.request)


def answer_question(job: JobRecord, asked: Sequence[RolloutRecord], answer: Answer) -> RolloutJob:
    """The job again, with the checkpoints that were asked about planned under this answer."""
    planned = rollout_planner(**answer.arguments).plan([record.policy for record in asked])
    answered = {record.id: again for record, again in zip(asked, planned, strict=True)}
    records = map(open_workspace().rollouts.get, job.request["rollouts"])
    return launch_records([answered.get(record.id, record) for record in records])


def is_rollout_id(text: str) -> bool:
    """A word is a rollout's id if it looks like one and names no file."""
    return re.fullmatch("[0-9a-f]{12}", text) is not None and not os.path.lexists(text)


@checked_arguments
def find_rollout(rollout_id: str) -> Rollout:
    """A stored rollout, by the id that `rollscope rollout` prints."""
    return _with_episodes(open_workspace().rollouts.get(rollout_id))


def recent_rollouts(limit: int = 400) -> list[Rollout]:
    """Newest first, leaving out those with no episode."""
    rollouts = map(_with_episodes, open_workspace().rollouts.newest(limit))
    return [found for found in rollouts if found._summaries]


def recent_jobs(*kinds: str, limit: int = 50) -> list[JobRecord]:
    return open_workspace().jobs.newest(*kinds, limit=limit)


def _with_episodes(record: RolloutRecord) -> Rollout:
    return Rollout(record, tuple(open_workspace().episodes.summaries(record.key, record.seeds)))


def _title(records: Sequence[RolloutRecord]) -> str:
    envs = list(dict.fromkeys(record.spec.env.id for record in records if record.spec))
    who = records[0].name if len(records) == 1 else f"{len(records)} policies"
    return f"{who} on {' and '.join(envs) if len(envs) <= 2 else f'{len(envs)} envs'}"


def _statistics_path(statistics: PathLike | None) -> str | None:
    if statistics is None:
        return None
    return "none" if statistics == "none" else str(existing_path(statistics))


def _as_json(env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(env_kwargs))))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The env's keyword arguments must be a mapping of JSON values ({error}). "
            "For anything else, register the env in a module of your own and import that."
        ) from error
