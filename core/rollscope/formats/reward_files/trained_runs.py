"""Which learned reward a training run was paid, as `rollscope train --reward` records it."""

from pathlib import Path

import yaml

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_CONFIG_BYTES, read_limited

ARGUMENT = "learned_reward"


def trained_on(run: Path) -> str | None:
    """The hash of the reward's file, or None for a run on the true reward."""
    for path in run.glob("*/args.yml"):
        try:
            text = read_limited(path, MAX_CONFIG_BYTES)
            if ARGUMENT.encode() in text:
                return str(yaml.safe_load(text)[ARGUMENT]["content"])
        except (FormatError, yaml.YAMLError, KeyError, TypeError):
            continue
    return None
