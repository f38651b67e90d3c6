"""What a pin holds: one chart, table, film or verdict, and how it was made.

All text here is plain: whatever shows it escapes it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rollscope.views.player.tracks import Track

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_CLIPS = 12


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
    """Called once, on a background thread, when the view is pinned or exported. So building a view
    starts no film. It may run episodes and may fail, but must not use Streamlit."""
    point: Sequence[Any] = ()
    """A click on any dot whose customdata starts with this plays the clip."""
    seeks: bool = False
    """The dot's next customdata value is the step at which the cursor starts."""


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """A chart if it has a figure; else a film if it has clips; else a table; else a verdict."""

    title: str
    """A few words that name it: `Returns on CartPole-v1`."""
    headline: str = ""
    """The answer, in one sentence."""
    figure: "Figure | None" = None
    """With no ring around what is playing: the report marks the episodes that it includes."""
    table: Table | None = None
    """Beside a figure, it is the data behind it, and becomes its CSV file."""
    clips: Sequence[Clip] = ()
    """The first is shown first. Only the first `MOST_CLIPS` are kept."""
    provenance: Provenance = field(default_factory=Provenance)
