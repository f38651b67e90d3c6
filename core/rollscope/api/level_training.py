"""Training the levels of a hierarchy as background jobs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER, PathLike, existing_path
from rollscope.formats.hierarchy_runs.level import FINAL_MODEL
from rollscope.progress import Progress, no_progress
from rollscope.specs import Json
from rollscope.training.level_config import LevelConfig
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobStatus

LEVEL_JOB = "level-training"


@dataclass(frozen=True)
class LevelJob:
    """One seed's training. Its evaluations are the job's live metrics."""

    id: str
    path: Path

    def status(self) -> JobStatus:
        return open_workspace().jobs.get(self.id)

    def cancel(self) -> None:
        """Stop. The best model so far stays in the run folder."""
        open_workspace().jobs.cancel(self.id)

    def wait(self, progress: Progress = no_progress) -> Path:
        open_workspace().runner.result(self.id, progress)
        return self.path


def start_level_training(
    config: LevelConfig, out: PathLike, *, seeds: Sequence[int] | None = None, imports: Sequence[str] = ()
) -> list[LevelJob]:
    """Train one run for each seed, into `out/<body>-<task>-<method>_s<seed>`.

    A partner that is a folder of seeds gives each run the partner with its own seed.

    Raises:
        RollscopeError: before anything starts, if the request is wrong or a finished run is in the way.
    """
    import_modules(imports)
    root, runner = Path(out).expanduser().absolute(), open_workspace().runner
    if root.is_relative_to(DEMO_FOLDER):
        raise UsageError("The demo is read-only. Choose another folder for the run.")
    # A warm worker may have another working directory.
    partners: dict[str, Any] = {
        role: str(existing_path(path))
        for role in ("low", "high", "expert")
        if (path := getattr(config, role))
    }
    configs = [replace(config, seed=seed, **partners) for seed in dict.fromkeys(seeds or [config.seed])]
    folders = [root / name for name in runner.quick.submit(_check, configs).result()]
    for folder in folders:
        if (folder / FINAL_MODEL).exists():
            raise UsageError(f"{folder} already holds a finished run. Choose another folder or seed.")
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{root} cannot be made ({error.strerror}). Choose another folder.") from error
    return [
        LevelJob(
            runner.start_task(LEVEL_JOB, folder.name, _train, {"config": asdict(one), "folder": str(folder)}),
            folder,
        )
        for one, folder in zip(configs, folders, strict=True)
    ]


def _check(configs: Sequence[LevelConfig]) -> list[str]:
    from rollscope.training.level_plan import plan_level

    return [plan_level(config).name for config in configs]


def _train(config: Json, folder: str, progress: Progress) -> str:
    import torch

    from rollscope.training.level_plan import plan_level
    from rollscope.training.levels import train_level

    torch.set_num_threads(1)
    train_level(plan_level(LevelConfig(**config)), Path(folder), progress)
    return folder
