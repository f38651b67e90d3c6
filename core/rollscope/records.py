"""Typed records from JSON. A record is a dataclass: `asdict` writes it, and pydantic reads it back."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

Record = TypeVar("Record")


def from_json(kind: type[Record], content: object) -> Record:
    """Nested records and tuples are rebuilt, and unknown keys ignored.

    Raises:
        ValueError: naming each field that is missing or of another type.
    """
    record: Record = _reader(kind)(content)  # type: ignore[arg-type]
    return record


@cache
def _reader(kind: Any) -> Callable[[object], Any]:
    # Imported here because it takes a while, and many commands read no record.
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python
