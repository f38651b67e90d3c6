"""Read-only mode: this process shows what the workspace holds, and changes none of it."""

import os

from rollscope.errors import UsageError

READ_ONLY_VARIABLE = "ROLLSCOPE_READ_ONLY"


def is_read_only() -> bool:
    return os.environ.get(READ_ONLY_VARIABLE, "").lower() not in ("", "0", "false", "no")


def require_writable(action: str) -> None:
    """Guards a change, such as "launch a job". Caches of films and scans are not changes."""
    if is_read_only():
        raise UsageError(f"This dashboard is read-only, so it cannot {action}. Ask whoever started it.")
