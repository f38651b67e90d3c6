"""Opening, inspecting, filtering and converting a set of demonstrations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from rollscope.demos import inspection
from rollscope.demos import summaries as demo_views
from rollscope.demos.env_facts import env_facts, within_actions
from rollscope.demos.pairs import with_pairs
from rollscope.episode import Array
from rollscope.errors import MismatchError, MissingExtraError, UsageError
from rollscope.files import PathLike
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.formats.demonstrations.recording import GRID_ACTIONS, Demonstration, Demonstrations
from rollscope.formats.demonstrations.writing import choose_format, write_demonstrations
from rollscope.formats.names import printable
from rollscope.options import check_whole_number, checked_arguments
from rollscope.outputs import Output
from rollscope.rollout_options import MOST_EPISODES
from rollscope.views.choices import checked_place, chosen_view
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, number_text
from rollscope.workspace.folders import source_path
from rollscope.workspace.home import open_workspace

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_JOYSTICK = 18


@dataclass(frozen=True, eq=False, repr=False)
class DemoSet(Displayed):
    """A set of demonstrations, or a selection from one."""

    path: Path
    _contents: Demonstrations
    _numbers: Array
    """Each episode's place among those that were read from the file."""
    _action_names: tuple[str, ...] = ()
    _named_env: str | None = None

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def name(self) -> str:
        return printable(self.path.name)

    @property
    def episodes(self) -> tuple[Demonstration, ...]:
        return self._contents.episodes

    @property
    def notes(self) -> list[str]:
        return [*self._contents.problems, *self._contents.notes]

    @cached_property
    def lengths(self) -> Array:
        return np.array([episode.length for episode in self.episodes])

    @cached_property
    def returns(self) -> Array:
        """NaN where unknown."""
        return np.array([episode.true_return for episode in self.episodes], dtype=float)

    @property
    def _has_returns(self) -> bool:
        return bool(np.isfinite(self.returns).any())

    @cached_property
    def duplicates(self) -> list[int]:
        """The indices of those that repeat an earlier one."""
        return (
            []
            if self._contents.kind == "none"
            else inspection.repeats(inspection.fingerprints(self._contents))
        )

    @cached_property
    def _action_shares(self) -> dict[str, float]:
        """Each discrete action's share of all steps. Empty for other actions."""
        if not (self._contents.has_actions and self._contents.is_discrete):
            return {}
        names = dict(enumerate(self._action_names))
        shares = inspection.action_shares(self._contents)
        return {f"{action} {names.get(action, '')}".strip(): share for action, share in shares.items()}

    def headline(self) -> str:
        where = f" of {self._contents.env}" if self._contents.env else ""
        clipped = "clipped " if self._contents.rewards == "clipped" else ""
        score = (
            f" and a {clipped}return of {number_text(float(np.nanmean(self.returns)))}"
            if self._has_returns
            else ""
        )
        verb = "averages" if len(self) == 1 else "average"
        steps = number_text(float(self.lengths.mean()))
        return f"{counted(len(self), 'demonstration')}{where} {verb} {steps} steps{score}."

    def to_frame(self) -> "pd.DataFrame":
        """One row a demonstration. Columns that the set has nothing for are left out."""
        import pandas as pd

        names = ("mission", "name", "noise", "success")
        known = {name: [getattr(episode, name) for episode in self.episodes] for name in names}
        columns = {"number": self._numbers, **known, "length": self.lengths, "return": self.returns}
        return pd.DataFrame(columns).dropna(axis="columns", how="all")

    def plot(
        self, view: Literal["length", "return", "actions"] = "length", *, against: "DemoSet | None" = None
    ) -> "Figure":
        """A distribution, as shares, so that it compares with that of another set of any size."""
        views = {
            "length": demo_views.length_chart,
            "return": demo_views.return_chart,
            "actions": demo_views.action_chart,
        }
        return chosen_view(view, views, [self] if against is None else [self, against])

    @checked_arguments
    def watch(self, number: int | None = None) -> InlinePlayer:
        """A demonstration by its `number` in `to_frame()`, which is its place in the file."""
        found = np.flatnonzero(self._numbers == (self._typical if number is None else number))
        if not len(found):
            raise UsageError(f"These demonstrations have no number {number!r}. `to_frame()` lists them.")
        return InlinePlayer([demo_views.demonstration_track(self, int(found[0]))])

    @checked_arguments
    def select(
        self,
        *,
        mission: str = "",
        lengths: tuple[float, float] | None = None,
        returns: tuple[float, float] | None = None,
        unique: bool = False,
        without: "Iterable[int] | DemoSet" = (),
    ) -> "DemoSet":
        """Those whose mission has all these words and that lie in these ranges, both ends included.

        Args:
            unique: leave out repeats.
            without: indices to leave out, or another set whose demonstrations are left out.
        """
        kept = np.ones(len(self), dtype=bool)
        if words := mission.casefold().split():
            missions = ((episode.mission or "").casefold() for episode in self.episodes)
            kept &= [all(word in text for word in words) for text in missions]
        for values, limits in ((self.lengths, lengths), (self.returns, returns)):
            if limits is not None:
                kept &= (limits[0] <= values) & (values <= limits[1])
        without = self.overlap(without).identical if isinstance(without, DemoSet) else without
        without = [checked_place("demonstration", place, len(kept)) for place in without]
        kept[[*without, *(self.duplicates if unique else ())]] = False
        if not kept.any():
            raise UsageError(f"No demonstration in {self.name} fits these filters. Loosen them.")
        if kept.all():
            return self
        note = f"These are {kept.sum():,} of the {len(self):,} demonstrations in {self.name}."
        contents = self._contents.take(np.flatnonzero(kept).tolist())
        return replace(
            self, _contents=replace(contents, notes=(*contents.notes, note)), _numbers=self._numbers[kept]
        )

    def overlap(self, other: "DemoSet") -> inspection.Overlap:
        return inspection.overlap(self._contents, other._contents)

    @checked_arguments
    def with_pairs(self, snippets: int, whole: int = 0, *, seed: int = 0) -> "DemoSet":
        """With preference pairs drawn as T-REX draws them, ready to be saved as `lmdb-pairs`."""
        for what, number in (("snippet pairs", snippets), ("whole pairs", whole)):
            check_whole_number(f"The number of {what}", number, 0, MOST_EPISODES)
        check_whole_number("The seed", seed, 0, 2**63)
        return replace(
            self, _contents=with_pairs(self._contents, snippets, whole, np.random.default_rng(seed))
        )

    def _format_for(self, path: Path, format: str | None = None) -> str:
        if format is None and self._contents.pairs and path.suffix.lower() == ".lmdb":
            format = "lmdb-pairs"
        levels = {episode.noise for episode in self.episodes}
        return choose_format(path, self._contents.kind, asked=format, ladder=len(levels - {None}) > 1)

    @checked_arguments
    def save(self, path: PathLike, format: str | None = None, *, overwrite: bool = False) -> list[str]:
        """Write the set, in the format that the name implies by default. Returns what it could not hold."""
        inputs = filter(None, [self.path, self._contents.store])
        output = Output.at(path, overwrite=overwrite, inputs=inputs)
        return write_demonstrations(self._contents, output, self._format_for(output.path, format))

    @property
    def _typical(self) -> int:
        """The number of one that is on the long side, and so worth watching."""
        return int(self._numbers[np.argsort(self.lengths, kind="stable")[len(self) * 3 // 4]])


@checked_arguments
def open_demos(path: PathLike, *, env: str | None = None) -> DemoSet:
    """Open demonstrations in any format that docs/demos.md lists. A bad episode is left out, with a note.

    Args:
        env: the env that they were recorded in, where neither the file nor its path says.
    """
    source = source_path(path)
    contents = open_demonstrations(source).in_env(env)
    names: tuple[str, ...] = GRID_ACTIONS if contents.kind == "grids" else ()
    if contents.env and (env or not names):
        try:
            facts = (
                open_workspace().runner.quick.submit(env_facts, contents.env, contents.env_kwargs).result()
            )
            # The Grand Challenge's players had a whole joystick, whatever the game needs.
            if contents.has_actions and not (facts.kind == "frames" and contents.action_count == _JOYSTICK):
                contents, names = within_actions(contents, facts, source), names or facts.action_names
        except (UsageError, MismatchError, MissingExtraError) as error:
            if env:
                raise
            note = f"The actions were not checked against {contents.env}: {error}"
            kept = None if isinstance(error, MismatchError) else contents.env
            contents = replace(contents, env=kept, notes=(*contents.notes, note))
    return DemoSet(source, contents, np.arange(len(contents.episodes)), names, env)


def partner_of(path: Path) -> Path | None:
    """A training set's validation set, or the other way round."""
    stem = path.stem.removesuffix("_valid") if path.stem.endswith("_valid") else f"{path.stem}_valid"
    partner = path.parent / f"{stem}{path.suffix}"
    return partner if stem and partner.exists() else None
