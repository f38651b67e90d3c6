"""The arguments that pick a view of a result, or a part of it."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from rollscope.errors import UsageError

T = TypeVar("T")


def chosen_view(view: object, views: Mapping[str, Callable[..., T]], *arguments: Any) -> T:
    """Call the function of this view, and no other."""
    if not isinstance(view, str) or view not in views:
        raise UsageError(f"There is no view {view!r}. Choose from: {', '.join(views)}.")
    return views[view](*arguments)


def checked_place(what: str, place: object, count: int) -> int:
    """The row, cell or step that a user named by its number."""
    if not isinstance(place, Integral) or not 0 <= int(place) < count:
        advice = f" Give 0 to {count - 1}." if count else ""
        raise UsageError(f"There is no {what} {place!r}.{advice}")
    return int(place)
