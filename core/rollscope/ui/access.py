"""What the person at the browser may do."""

from rollscope.errors import UsageError
from rollscope.workspace.access import is_read_only


def can_launch() -> bool:
    """False under `--read-only`: hide whatever launches, cancels, pins, deletes or takes a path."""
    return not is_read_only()


def typed_env(text: str | None) -> str | None:
    """An env id from the browser. With a colon, it would import a module and call into it."""
    if ":" in (text or ""):
        raise UsageError(
            "An env's module cannot be named from the browser. Register the env in a module of yours, and "
            "start Rollscope with --import."
        )
    return (text or "").strip() or None


def advice(what_to_do: str = "") -> str:
    return what_to_do if can_launch() else "This dashboard is read-only, so it shows only what is stored."
