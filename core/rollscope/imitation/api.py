"""Trained clones and AIRL policies, and their trials beside the demonstrator."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollscope.errors import FormatError, UsageError
from rollscope.files import DEMO_FOLDER, PathLike, existing_path, file_sha256
from rollscope.formats.checkpoints.policy_files import FILE_NAMES, OWN, PolicyRecord, read_policy_record
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.imitation.charts import training_curves
from rollscope.imitation.results import TRIAL_JOB, Trial, TrialOptions, plan_trial
from rollscope.options import checked_arguments
from rollscope.progress import Progress
from rollscope.rewards.api.models import load_reward
from rollscope.rewards.models import airl_rewards
from rollscope.rewards.results import OpenedReward
from rollscope.rollouts.results import Rollouts
from rollscope.views.display import Displayed
from rollscope.wording import counted
from rollscope.workspace.folders import scan
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import Job, recent_jobs

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_REMEMBERED_TRIALS = 500


@dataclass(frozen=True, repr=False)
class Imitator(Displayed):
    """A clone or an AIRL policy. It is a path too, so `roll_out` takes it like any checkpoint."""

    path: Path
    record: PolicyRecord

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return printable("/".join(self.path.parent.parts[-3:]))

    @checked_arguments
    def reward(self, *, shaped: bool = False) -> OpenedReward:
        """AIRL's g, or with `shaped` its f = g + γ·h(s') - h(s)."""
        if self.record.method != "airl":
            raise UsageError(f"{self.name} is a clone, and a clone learns no reward. Train AIRL for one.")
        return load_reward(self.path.with_name(airl_rewards.FILE_NAMES["shaped" if shaped else "unshaped"]))

    def headline(self) -> str:
        teacher = self.record.teacher
        subject = "The clone" if self.record.method == "bc" else "AIRL's policy"
        episodes = counted(teacher.episodes, "episode")
        return f"{subject} learned from {episodes} of {', '.join(teacher.sources[:3])}."

    def to_frame(self) -> "pd.DataFrame":
        """Its training curves, a row for each point."""
        import pandas as pd

        points = [(name, *point) for name, curve in self.record.history.items() for point in curve]
        return pd.DataFrame(points, columns=["metric", "step", "value"])

    def plot(self) -> "Figure":
        """Its training curves."""
        returns = self.record.teacher.returns
        return training_curves(self.record.history, math.fsum(returns) / len(returns) if returns else None)

    def evaluate(self, *, progress: Progress | None = None, **options: Any) -> Trial:
        """Play it beside its demonstrator and a random policy, from the same fresh start states.

        Args:
            options: the fields of `TrialOptions`: `episodes`, `seed`, `temperature`, `epsilon`,
                `max_steps` and `demonstrator`.
        """
        job = start_trial(self, TrialOptions(**options))
        job.wait(progress)
        return trial_of(self, job)


def start_trial(imitator: Imitator, options: TrialOptions) -> Job[Rollouts]:
    items = [item for item in scan(imitator.path) if item.format == OWN]
    if not items:
        raise FormatError(f"{imitator.path} is no longer a policy. Train it again.")
    if options.demonstrator is not None:
        options = replace(options, demonstrator=str(existing_path(options.demonstrator)))
    roles = open_workspace().runner.quick.submit(plan_trial, items[0], imitator.record, options).result()
    request = {**_request(imitator, options), "roles": list(roles)}
    return TRIAL_JOB.launch(list(roles.values()), title=f"Playing {imitator.name}", request=request)


def latest_trial(imitator: Imitator, options: TrialOptions) -> Job[Rollouts] | None:
    """The newest job that was started for just these weights and options."""
    wanted = _request(imitator, options).items()
    jobs = recent_jobs(TRIAL_JOB, limit=_REMEMBERED_TRIALS)
    return next((TRIAL_JOB.job(job.id) for job in jobs if wanted <= job.request.items()), None)


def trial_of(imitator: Imitator, job: Job[Rollouts]) -> Trial:
    return Trial(imitator.record, dict(zip(job.record().request["roles"], job.results(), strict=True)))


def _request(imitator: Imitator, options: TrialOptions) -> Mapping[str, Any]:
    return {"content": file_sha256(imitator.path), "options": asdict(options)}


@checked_arguments
def load_imitator(path: PathLike) -> Imitator:
    """Open a run that training by `bc` or `airl` wrote, by its folder or its `.policy` file."""
    found = existing_path(path)
    if found.is_dir():
        files = [found / name for name in FILE_NAMES.values() if (found / name).is_file()]
        if not files:
            raise UsageError(f"{found} holds no {' or '.join(FILE_NAMES.values())}. Give one run's folder.")
        found = files[0]
    return Imitator(found, read_policy_record(found))


def imitators_among(items: Iterable[Item]) -> dict[str, Imitator]:
    """By name: the newest first, and the demo's last."""
    paths = {Path(item.path) for item in items if item.format == OWN and not item.problem}
    ordered = sorted(
        filter(os.path.isfile, sorted(paths)),
        key=lambda path: math.inf if path.is_relative_to(DEMO_FOLDER) else -path.stat().st_mtime,
    )
    found: dict[str, Imitator] = {}
    for imitator in map(load_imitator, ordered):
        # The shortest name that is still free, since a sidebar has little room.
        names = ("/".join(imitator.path.parent.parts[-2:]), imitator.name, str(imitator.path))
        found[next(name for name in map(printable, names) if name not in found)] = imitator
    return found
