"""How the paths of runs were split into algorithm, task and seed, for the user to check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.errors import UsageError
from rollscope.formats.logs.path_names import NEAREST
from rollscope.formats.logs.run import RunLog
from rollscope.naming_options import NamingOptions

_ROLES = ("task", "algorithm", "seed")
_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class Split:
    pieces: tuple[tuple[str, str | None], ...]
    """The end of the path, in order: each stretch of text, and its role if it has one."""
    others: dict[str, str]
    """The names that are not spelled out there, such as those from a config or a column."""
    layout: str | None
    """A layout that splits this path in the same way."""


def example_splits(runs: Sequence[RunLog], naming: NamingOptions) -> list[Split]:
    """A few runs from across the set, each of another algorithm or task."""
    cells = list({(run.algorithm, run.task): run for run in runs if run.names}.values())
    places = {round(at * (len(cells) - 1) / (_SHOWN - 1)) for at in range(_SHOWN)} if cells else set()
    return [_split(cells[place], naming) for place in sorted(places)]


def _split(run: RunLog, naming: NamingOptions) -> Split:
    text = "/".join(run.names[-NEAREST:])
    values = {role: str(value) for role in _ROLES if (value := getattr(run, role)) is not None}
    # A number in the path may equal the config's seed by chance, while a name does not.
    from_path = run.guessed.union(("algorithm", "task"), naming.split(run.names) or ()) - run.corrected
    spans, free = {}, text
    for role in (role for role in values if role in from_path):
        words = "[_ -]".join(map(re.escape, re.split("[_ -]", values[role])))
        pattern = rf"(?<!\d)0*{words}(?!\d)" if role == "seed" else rf"(?<![^\W_]){words}(?![^\W_])"
        if found := list(re.finditer(pattern, free, re.IGNORECASE)):
            start, end = spans[role] = found[-1].span()
            free = free[:start] + "/" * (end - start) + free[end:]
    position = (
        text.rfind("/", 0, min(spans.values())[0]) + 1 if spans else text.rfind("/", 0, text.rfind("/")) + 1
    )
    pieces: list[tuple[str, str | None]] = []
    for role, (start, end) in sorted(spans.items(), key=lambda each: each[1]):
        pieces += [(text[position:start], None), (text[start:end], role)]
        position = end
    pieces = [piece for piece in (*pieces, (text[position:], None)) if piece[0]]
    others = {role: value for role, value in values.items() if role not in spans}
    return Split(pieces=tuple(pieces), others=others, layout=_layout(pieces, run) if spans else None)


def _layout(pieces: Sequence[tuple[str, str | None]], run: RunLog) -> str | None:
    """Numbers that have no role, such as times, differ from run to run."""
    layout = "".join(
        f"{{{role}}}" if role else re.sub(r"\d([\d_.:-]*\d)?", "*", text) for text, role in pieces
    )
    try:
        found = NamingOptions(layout=layout).split(run.names)
    except UsageError:
        return None
    return layout if found == {role: text for text, role in pieces if role} else None
