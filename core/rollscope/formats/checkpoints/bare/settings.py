"""What a trainer's settings say about bare weights: those saved in the file, and configs beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.bare.config_keys import named_activation, settings_with
from rollscope.formats.checkpoints.bare.conventions import TrainerSettings
from rollscope.formats.checkpoints.bare.saved_values import Values, side_file_values
from rollscope.formats.checkpoints.bare.trainers import TRAINERS
from rollscope.formats.checkpoints.runs import CHECKPOINT_FOLDER
from rollscope.formats.walk import list_names
from rollscope.policies.reading import Reading

_CONFIG = re.compile(r"(args|arguments|config|cfg|params|hparams|hyperparam\w*|agent|variant)\.(json|ya?ml)")
_CONFIG_FOLDERS = ("", "params", ".hydra")


def trainer_settings(path: Path, own_values: Values, first_layer: str) -> TrainerSettings:
    """From the nearest config that says anything. Raises `ValueError` if it describes what cannot be run."""
    for source, values in _configs(path, own_values):
        known = (trainer.read_config(values, source, first_layer) for trainer in TRAINERS)
        settings = next(filter(None, known), None)
        settings = settings or settings_with(Reading(activation=named_activation(values)), values, source)
        if settings != TrainerSettings(source=source):
            return settings
    return TrainerSettings()


def _configs(path: Path, own_values: Values) -> Iterator[tuple[str, Values]]:
    yield path.name, own_values
    above = [path.parent.parent] if CHECKPOINT_FOLDER.fullmatch(path.parent.name) else []
    for folder in (root / name for root in (path.parent, *above) for name in _CONFIG_FOLDERS):
        for name in list_names(folder).files:
            if _CONFIG.fullmatch(name) or name in (f"{path.stem}.json", f"{path.stem}.yaml"):
                # A config that cannot be read leaves the question to the trial.
                with suppress(FormatError):
                    yield name, side_file_values(folder / name)
