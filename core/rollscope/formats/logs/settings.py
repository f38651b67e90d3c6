"""Tells a run's hyperparameters from its bookkeeping."""

import math
import re
from collections.abc import Mapping
from typing import Any

from rollscope.formats.logs import names
from rollscope.formats.logs.series import Setting
from rollscope.formats.tables import column_key

_BOOKKEEPING = re.compile(
    r"(.*[_.])?(seeds?|(log|out|save|work|data)?dir|directory|folder|path|file|uuid|guid|hash|commit|date|time|timestamp|host|hostname"
    r"|user|device|cuda|gpu|pid|port|url|desc|description|notes?|comments?|tags|verbose|verbosity|runtime)"
    r"|(log(?!_std)|logger|save|eval|wandb|tensorboard|checkpoint|render|video|git|slurm|job|study|hf)([_.].*)?"
    r"|_.*|id|created|updated|sweep|track|progress|capture_video|upload_model|num_threads|n_jobs|n_eval_envs"
    r"|storage(_name)?|experiment(_name|_num|_id)?|exp_id|conf_file|yaml_file|trained_agent"
    r"|(args|variant)_data|unique_id|(.*\.)?(run|trial)_(name|id)"
)
_IDENTITY = frozenset((*names.TASK, *names.TASK_PARTS, *names.RUN))
_LONGEST_VALUE = 200


def is_bookkeeping(key: str) -> bool:
    return key.startswith("_") or bool(_BOOKKEEPING.fullmatch(column_key(key)))


def hyperparameters(config: Mapping[str, Any]) -> dict[str, Setting]:
    algorithm = names.first_of(config, names.ALGORITHM)
    return {
        key: as_setting(value)
        for key, value in config.items()
        if key != algorithm and column_key(key) not in _IDENTITY and not is_bookkeeping(key)
        if " at 0x" not in f"{key}{value}"  # An object's address differs from job to job.
    }


def as_setting(value: object) -> Setting:
    """One spelling for each value, so that `1e5`, `100000` and `"100000"` do not count as differences."""
    if value is None or isinstance(value, bool):
        return value
    text = str(value).strip()
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    try:
        number = float(text)
    except ValueError:
        return text[:_LONGEST_VALUE] or None
    if not math.isfinite(number):
        return None if math.isnan(number) else text
    return int(number) if number.is_integer() and abs(number) < 1e18 else number


def flatten(content: Mapping[Any, Any], prefix: str = "", joint: str = ".") -> dict[str, Any]:
    flat = {}
    for key, value in content.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}{joint}", joint))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
