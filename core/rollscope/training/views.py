"""What can be pinned from the Train page."""

from functools import partial

from rollscope.learning.run_record import run_folders
from rollscope.training.results import Training, metric_title
from rollscope.views.source import ViewSource, call
from rollscope.views.view import Provenance, View

_NOTE = "These values were logged during training. Roll the checkpoints out for fresh scores."


def verdict(training: Training) -> View:
    return _source(training).about(training.title).verdict()


def curves(training: Training, metric: str) -> View:
    title = f"{metric_title(metric)}: {training.title}"
    return _source(training).about(title, training.headline).chart(metric, data=training.to_frame)


def _source(training: Training) -> ViewSource:
    setup, provenance = partial(_setup, training), partial(_provenance, training)
    return ViewSource(result=training, name="training", setup=setup, provenance=provenance)


def _setup(training: Training) -> list[str]:
    paths = [run.path for run in training if run.path.exists()]
    # An output folder may hold other launches too.
    sources = [training.path] if run_folders(training.path) == sorted(paths) else paths
    return [f"training = {call('rollscope.load_training', *sources)}"]


def _provenance(training: Training) -> Provenance:
    request = training.request
    return Provenance(
        env=request.settings.get("env", ""),
        interval="Student's t over training seeds, 95%",
        seeds="Training seeds " + ", ".join(map(str, request.seeds)),
        notes=[_NOTE, *training.shown_notes()],
        command=training.command,
    )
