"""A set of demonstrations to inspect, filter and convert, and the outcome of generating one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from rollscope.demos import inspection
from rollscope.demos.charts import action_range_figure, action_share_figure, distribution_figure
from rollscope.demos.drawing import demonstration_track
from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations, Pair, Snippet
from rollscope.formats.demonstrations.writing import choose_format, formats_for, write_demonstrations
from rollscope.formats.names import printable
from rollscope.options import check_whole_number, checked_arguments
from rollscope.outputs import Output
from rollscope.rollout_options import MOST_EPISODES
from rollscope.views.display import Displayed, checked_place, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_TIMINGS = {
    "before": "observations before each action",
    "after": "observations after each action",
    "both": "observations before and after each action",
}
_REWARDS = {
    "true": "true rewards",
    "clipped": "rewards clipped to their sign",
    "returns": "returns only",
    "absent": "no rewards",
}


@dataclass(frozen=True, eq=False, repr=False)
class DemoSet(Displayed):
    """A set of demonstrations, or a selection from one."""

    path: Path
    contents: Demonstrations
    numbers: Array
    """Each episode's place among those that were read from the file."""
    action_names: tuple[str, ...] = ()
    named_env: str | None = None

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def name(self) -> str:
        return printable(self.path.name)

    @property
    def episodes(self) -> tuple[Demonstration, ...]:
        return self.contents.episodes

    @property
    def notes(self) -> list[str]:
        return [*self.contents.problems, *self.contents.notes]

    @cached_property
    def lengths(self) -> Array:
        return np.array([episode.length for episode in self.episodes])

    @cached_property
    def returns(self) -> Array:
        """NaN where unknown."""
        return np.array([episode.true_return for episode in self.episodes], dtype=float)

    @property
    def has_returns(self) -> bool:
        return bool(np.isfinite(self.returns).any())

    @cached_property
    def duplicates(self) -> list[int]:
        """The indices of those that repeat an earlier one."""
        if self.contents.kind == "none":
            return []
        return inspection.repeats(inspection.fingerprints(self.contents))

    @cached_property
    def action_shares(self) -> dict[str, float]:
        """Each discrete action's share of all steps. Empty for other actions."""
        if not (self.contents.has_actions and self.contents.is_discrete):
            return {}
        names = dict(enumerate(self.action_names))
        shares = inspection.action_shares(self.contents)
        return {f"{action} {names.get(action, '')}".strip(): share for action, share in shares.items()}

    def headline(self) -> str:
        where = f" of {self.contents.env}" if self.contents.env else ""
        clipped = "clipped " if self.contents.rewards == "clipped" else ""
        mean = number_text(float(np.nanmean(self.returns))) if self.has_returns else ""
        score = mean and f" and a {clipped}return of {mean}"
        verb = "averages" if len(self) == 1 else "average"
        steps = number_text(float(self.lengths.mean()))
        return f"{counted(len(self), 'demonstration')}{where} {verb} {steps} steps{score}."

    def facts(self) -> list[str]:
        """Short phrases that say what the set holds."""
        contents, missions = self.contents, {episode.mission for episode in self.episodes} - {None}
        found = [
            counted(int(self.lengths.sum()), "step"),
            missions and counted(len(missions), "mission"),
            contents.kind != "none" and counted(len(self.duplicates), "duplicate"),
            contents.pairs and counted(len(contents.pairs), "preference pair"),
            f"{contents.format} format",
            _REWARDS[contents.rewards],
            not contents.has_actions and "no actions",
            contents.kind == "frames" and ("masked frames" if contents.masked else "unmasked frames"),
            "no observations" if contents.kind == "none" else _TIMINGS[contents.timing],
        ]
        return [str(fact) for fact in found if fact]

    def overlap_sentence(self, other: "DemoSet", shared: inspection.Overlap) -> str:
        counts = {"demonstration": len(shared.identical)}
        if self.contents.kind not in ("frames", "none"):
            counts["start"] = len(shared.same_start)
        if self.episodes[0].seed is not None and other.episodes[0].seed is not None:
            counts["seed"] = len(shared.same_seed)
        parts = [counted(count, what) if count else f"no {what}" for what, count in counts.items()]
        return f"Shared with {other.name}: {', '.join(parts)}."

    def to_frame(self) -> "pd.DataFrame":
        """One row a demonstration. Columns that the set has nothing for are left out."""
        import pandas as pd

        names = ("mission", "name", "noise", "success")
        known = {name: [getattr(episode, name) for episode in self.episodes] for name in names}
        columns = {"number": self.numbers, **known, "length": self.lengths, "return": self.returns}
        return pd.DataFrame(columns).dropna(axis="columns", how="all")

    def plot(
        self, view: Literal["length", "return", "actions"] = "length", *, against: "DemoSet | None" = None
    ) -> "Figure":
        """A distribution, as shares, so that it compares with that of another set of any size."""
        views = {"length": _length_chart, "return": _return_chart, "actions": _action_chart}
        return chosen_view(view, views, [self] if against is None else [self, against])

    @checked_arguments
    def watch(self, number: int | None = None) -> InlinePlayer:
        """A demonstration by its `number` in `to_frame()`, which is its place in the file."""
        found = np.flatnonzero(self.numbers == (self.typical if number is None else number))
        if not len(found):
            raise UsageError(f"These demonstrations have no number {number!r}. `to_frame()` lists them.")
        index = int(found[0])
        track = demonstration_track(self.contents.take([index]), self.numbers[index], self.name)
        return InlinePlayer([track])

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
        contents = self.contents.take(np.flatnonzero(kept).tolist())
        noted = replace(contents, notes=(*contents.notes, note))
        return replace(self, contents=noted, numbers=self.numbers[kept])

    def overlap(self, other: "DemoSet") -> inspection.Overlap:
        return inspection.overlap(self.contents, other.contents)

    @checked_arguments
    def with_pairs(self, snippets: int, whole: int = 0, *, seed: int = 0) -> "DemoSet":
        """With preference pairs drawn as T-REX draws them, ready to be saved as `lmdb-pairs`."""
        for what, number in (("snippet pairs", snippets), ("whole pairs", whole)):
            check_whole_number(f"The number of {what}", number, 0, MOST_EPISODES)
        check_whole_number("The seed", seed, 0, 2**63)
        return replace(self, contents=with_pairs(self.contents, snippets, whole, np.random.default_rng(seed)))

    @property
    def writable_formats(self) -> list[str]:
        has_noise = all(episode.noise is not None for episode in self.episodes)
        fits = {"lmdb-pairs": bool(self.contents.pairs), "drex-prebuilt": has_noise}
        return [form for form in formats_for(self.contents.kind) if fits.get(form, True)]

    def format_for(self, path: Path, format: str | None = None) -> str:
        if format is None and self.contents.pairs and path.suffix.lower() == ".lmdb":
            format = "lmdb-pairs"
        levels = {episode.noise for episode in self.episodes}
        return choose_format(path, self.contents.kind, asked=format, ladder=len(levels - {None}) > 1)

    @checked_arguments
    def save(self, path: PathLike, format: str | None = None, *, overwrite: bool = False) -> list[str]:
        """Write the set, in the format that the name implies by default. Returns what it could not hold."""
        inputs = filter(None, [self.path, self.contents.store])
        output = Output.at(path, overwrite=overwrite, inputs=inputs)
        return write_demonstrations(self.contents, output, self.format_for(output.path, format))

    @property
    def typical(self) -> int:
        """The number of one that is on the long side, and so worth watching."""
        return int(self.numbers[np.argsort(self.lengths, kind="stable")[len(self) * 3 // 4]])


@dataclass(frozen=True, kw_only=True)
class GeneratedDemos:
    path: str
    format: str
    episodes: int
    dropped: int
    """Attempts that were not kept."""
    valid_path: str | None
    valid_episodes: int
    valid_dropped: int
    lengths: Mapping[str, float]
    """`mean`, `std`, `min` and `max`, of the training set."""
    resumed: int
    """Demonstrations that an interrupted run had made already."""
    demos_per_second: float
    notes: Sequence[str]


def _length_chart(sets: Sequence[DemoSet]) -> "Figure":
    return distribution_figure({name: one.lengths for name, one in _named(sets).items()}, "Length, in steps")


def _return_chart(sets: Sequence[DemoSet]) -> "Figure":
    if not any(one.has_returns for one in sets):
        raise UsageError(f"{sets[0].name} holds no returns. Plot its lengths instead.")
    return distribution_figure({name: one.returns for name, one in _named(sets).items()}, "Return")


def _action_chart(sets: Sequence[DemoSet]) -> "Figure":
    acting = {name: one for name, one in _named(sets).items() if one.contents.has_actions}
    if not acting:
        raise UsageError(f"{sets[0].name} holds no actions. Plot its lengths instead.")
    if shares := {name: one.action_shares for name, one in acting.items() if one.action_shares}:
        return action_share_figure(shares)
    steps = {name: np.concatenate([each.actions for each in one.episodes]) for name, one in acting.items()}
    return action_range_figure(steps)


def _named(sets: Sequence[DemoSet]) -> dict[str, DemoSet]:
    if len(named := {one.name: one for one in sets}) == len(sets):
        return named
    return {f"{one.path.parent.name}/{one.name} ({place + 1})": one for place, one in enumerate(sets)}


_SNIPPET_STEPS = (50, 100)
_SNIPPET_STRIDE, _WHOLE_STRIDES, _WHOLE_STARTS = 2, (3, 7), 6


def with_pairs(demos: Demonstrations, snippets: int, whole: int, rng: np.random.Generator) -> Demonstrations:
    """Each pair is of two episodes with different returns. The better snippet starts no earlier."""
    returns = np.array([episode.true_return for episode in demos.episodes], dtype=float)
    ranked = np.flatnonzero(np.isfinite(returns))
    if len(set(returns[ranked])) < 2:
        raise UsageError("Pairs need episodes with at least two different returns. Use a more varied set.")
    pairs = []
    for index in range(whole + snippets):
        first = int(rng.choice(ranked))
        second = int(rng.choice(ranked[returns[ranked] != returns[first]]))
        label = int(returns[second] > returns[first])
        lengths = [demos.episodes[episode].length for episode in (first, second)]
        steps = _whole(lengths, rng) if index < whole else _snippets(lengths, label, rng)
        pairs.append(Pair(Snippet(first, steps[0]), Snippet(second, steps[1]), label))
    return replace(demos, pairs=tuple(pairs))


def _whole(lengths: list[int], rng: np.random.Generator) -> list[slice]:
    stride = int(rng.integers(*_WHOLE_STRIDES))
    return [slice(int(rng.integers(min(_WHOLE_STARTS, length))), None, stride) for length in lengths]


def _snippets(lengths: list[int], better: int, rng: np.random.Generator) -> list[slice]:
    steps = min(int(rng.integers(*_SNIPPET_STEPS)), *lengths)
    starts = [int(rng.integers(min(lengths) - steps + 1))] * 2
    starts[better] = int(rng.integers(starts[better], lengths[better] - steps + 1))
    return [slice(start, start + steps, _SNIPPET_STRIDE) for start in starts]
