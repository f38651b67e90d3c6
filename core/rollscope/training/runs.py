"""What is done around every method's training, in a worker: the checks before, and the record after."""

import re
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rollscope.engine.heartbeat import beat
from rollscope.errors import CancelledError, UsageError, describe_error
from rollscope.learning.protocol import Run, TrainingConfig
from rollscope.learning.run_record import (
    CURVES_FILE,
    LOG_FILE,
    STATE_FILE,
    RunRecord,
    check_folder,
    curve_line,
)
from rollscope.options import declared
from rollscope.progress import Progress, no_progress
from rollscope.training.options import find_method

STARTING = (0, 1)
"""The progress of a run that has its worker, and does not know its length yet. A queued run has none."""
# Beside a run's logs, it tells the Seeds page to leave the run out.
_CRASH_FLAG = "CRASH"
_LOCK_FILE = ".training.lock"
# A run that was just cancelled holds its lock until its worker has been killed.
_LOCK_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    config: TrainingConfig
    run: Run
    folder: Path
    """Relative to the output folder."""
    record: RunRecord


def plan_runs(wanted: Sequence[tuple[TrainingConfig, Run]], given: Mapping[str, Any]) -> list[PlannedRun]:
    planned = []
    for config, run in wanted:
        check_device(config.device)
        plan = find_method(run.method).trainer().plan(config, run)
        settings = _result_settings(config)
        settings |= {name: f"content {digest[:16]}" for name, digest in plan.inputs.items()}
        record = RunRecord(run.method, run.seed, settings, given, run.variant.number, run.variant.values)
        planned.append(PlannedRun(config=config, run=run, folder=plan.folder, record=record))
    if len({one.folder for one in planned}) < len(planned):
        raise UsageError("Two points of the grid would share a folder. Launch them separately.")
    return planned


def _result_settings(config: TrainingConfig) -> dict[str, Any]:
    """The settings that can change the result: how a reward is shaped cannot, where there is no reward."""
    values = asdict(config)
    unused = {one.name for one in declared(type(config)) if not one.applies(values)} | {"device"}
    return {name: value for name, value in values.items() if value is None or name not in unused}


def check_device(device: str) -> None:
    if device == "cpu":
        return
    if (match := re.fullmatch(r"cuda(?::(\d{1,3}))?", device)) is None:
        raise UsageError(f"The device is '{device}'. Give cpu, cuda or cuda:N.")
    import torch

    if int(match[1] or 0) >= (count := torch.cuda.device_count() if torch.cuda.is_available() else 0):
        found = f"only {count}, numbered from 0" if count else "none"
        build = "" if torch.version.cuda else ", or install a build of torch that has CUDA"
        raise UsageError(f"There is no CUDA device '{device}': torch finds {found}. Use --device cpu{build}.")


def execute(planned: PlannedRun, out: Path, progress: Progress = no_progress) -> None:
    """Train one run to its end, from wherever it had got to."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    folder, record = out / planned.folder, planned.record
    progress(*STARTING)
    with _locked(folder), ExitStack() as stack:
        if (found := check_folder(folder, record)) and found.state == "finished":
            return
        record.write(folder)
        for stale in (folder / _CRASH_FLAG, *folder.rglob(".*.partial*")):
            stale.unlink(missing_ok=True)
        log, curves = (
            stack.enter_context(path.open("a", encoding="utf-8", errors="backslashreplace", buffering=1))
            for path in (folder / LOG_FILE, folder / CURVES_FILE)
        )
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))

        def say(line: str) -> None:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n")

        def logged(done: int, total: int, **metrics: float) -> None:
            if metrics:
                curves.write(curve_line(done, metrics))
                values = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
                say(f"step {done:,} of {total:,}: {values}")
            progress(done, total)

        say(f"{'Resuming' if found else 'Starting'} {record.method}, seed {record.seed}")
        # One update of a policy may take many minutes, with no progress to report.
        stack.enter_context(register_optimizer_step_post_hook(lambda *_: beat()))
        try:
            find_method(record.method).trainer().train(planned.config, planned.run, folder, logged)
        except CancelledError:
            raise
        except Exception as error:
            traceback.print_exc(file=log)
            say(f"Crashed. {describe_error(error)}")
            replace(record, state="crashed", error=describe_error(error)).write(folder)
            if any(folder.glob("*monitor.csv")):
                (folder / _CRASH_FLAG).touch()
            raise
        replace(record, state="finished").write(folder)
        say("Finished")
        (folder / STATE_FILE).unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / _LOCK_FILE).acquire(timeout=_LOCK_SECONDS)
    except Timeout:
        raise UsageError(f"Another process is training into {folder}. Wait for it, or stop it.") from None
    except OSError as error:
        raise UsageError(f"{folder} cannot be written ({error.strerror}). Choose another folder.") from error
    with held:
        yield
