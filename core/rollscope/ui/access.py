"""What the person at the browser may do."""

from rollscope.workspace.read_only import is_read_only


def can_launch() -> bool:
    """False under `--read-only`: hide whatever launches, cancels, pins, deletes or takes a path."""
    return not is_read_only()
