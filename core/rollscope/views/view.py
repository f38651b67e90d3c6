"""One chart, table, film or verdict, and how it was made: what a page draws, a pin keeps and a report shows.

All text here is plain: whatever shows it escapes it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from rollscope.views.player.tracks import Track

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

MOST_CLIPS = 12
T = TypeVar("T")
Later: TypeAlias = T | Callable[[], T]
"""A value, or a function that gives it."""


def resolved(value: Later[T]) -> T:
    return value() if callable(value) else value


class Lazy(Generic[T]):
    """A dataclass field that may be given as a function, which is called when the field is first read."""

    def __init__(self, default: Later[T]) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: Later[T]) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:  # `dataclass` asks the class for the default.
            return resolved(self._default)
        value: T = resolved(vars(instance)[self._name])
        self.__set__(instance, value)
        return value


@dataclass(frozen=True, kw_only=True)
class HashedFile:
    name: str
    """What a reader would call it, such as `PPO seed 0 at 40k`. Not a path."""
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The protocol beneath a figure. Leave out what does not apply."""

    files: Sequence[HashedFile] = ()
    """Checkpoints, reward models, logs and demonstrations."""
    env: str = ""
    """With its versions: `CartPole-v1 (gymnasium 1.4.0)`."""
    seeds: str = ""
    episodes: str = ""
    actions: str = ""
    interval: str = ""
    """The method: `Student's t over episodes, 95%`."""
    more: Mapping[str, str] = field(default_factory=dict)
    """Other rows, by label."""
    notes: Sequence[str] = ()
    command: Sequence[str] = ()
    """The words of the command that reproduces it, unquoted: `["rollscope", "rollout", "demo/agents"]`."""
    python: str = ""


@dataclass(frozen=True, kw_only=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    """Text, numbers, booleans or None. Numbers stay numbers: whatever shows them formats them."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Clip:
    """What the player shows at one time: one episode, or up to four side by side."""

    label: str
    """Short, for a button: `PPO, median`."""
    tracks: Callable[[], Sequence[Track]]
    """Called by a page's player, or on a background thread for a pin or an export. So building a view
    starts no film. It may run episodes and may fail, but must not use Streamlit."""
    point: Sequence[Any] = ()
    """A click on any dot whose customdata starts with this plays the clip."""
    seeks: bool = False
    """The dot's next customdata value is the step at which the cursor starts."""


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """A chart if it has a figure; else a film if it has clips; else a table; else a verdict.

    A page builds its views at every redraw, so what only a pin needs should be given as a function.
    """

    title: str
    """A few words that name it: `Returns on CartPole-v1`."""
    headline: Lazy[str] = Lazy("")
    """The answer, in one sentence."""
    figure: Lazy["Figure | None"] = Lazy(None)
    """With no ring around what is playing: the report marks the episodes that it includes."""
    page_figure: "Figure | None" = None
    """What a page draws in its place: the same with those rings, or one that the page has kept."""
    table: Lazy[Table | None] = Lazy(None)
    """Beside a figure, it is the data behind it, and becomes its CSV file."""
    frame: Lazy["pd.DataFrame | None"] = Lazy(None)
    """A table with its numbers unformatted, for a page to sort."""
    clips: Lazy[Sequence[Clip]] = Lazy(())
    """The first is shown first. Only the first `MOST_CLIPS` are kept."""
    provenance: Lazy[Provenance] = Lazy(Provenance())
