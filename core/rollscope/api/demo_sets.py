"""Opening, inspecting, filtering and converting a set of demonstrations."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rollscope.api.catalog import source_path
from rollscope.api.watching import save_tracks
from rollscope.demos import inspection
from rollscope.demos.drawing import can_draw, draw_demonstration
from rollscope.demos.env_facts import env_facts, within_actions
from rollscope.demos.pairs import with_pairs
from rollscope.episode import Array
from rollscope.errors import MismatchError, MissingExtraError, UsageError
from rollscope.figures.numbers import counted, number_text
from rollscope.files import PathLike
from rollscope.formats.demonstrations import open_demonstrations
from rollscope.formats.demonstrations.recording import GRID_ACTIONS, Demonstration, Demonstrations
from rollscope.formats.demonstrations.writing import choose_format, write_demonstrations
from rollscope.formats.names import printable
from rollscope.player.curves import episode_curves
from rollscope.player.tracks import Track
from rollscope.specs import digest
from rollscope.workspace.home import open_workspace
from rollscope.workspace.planning import MOST_EPISODES, check_whole_number

if TYPE_CHECKING:
    import pandas as pd

_JOYSTICK = 18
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


@dataclass(frozen=True, eq=False)
class DemoSet:
    """A set of demonstrations, or a selection from one."""

    path: Path
    contents: Demonstrations
    numbers: Array
    """Each episode's place among those that were read from the file."""
    action_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.episodes)

    def __repr__(self) -> str:
        return f"<{self.headline()}>"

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
        return (
            [] if self.contents.kind == "none" else inspection.repeats(inspection.fingerprints(self.contents))
        )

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
        score = (
            f" and a {clipped}return of {number_text(float(np.nanmean(self.returns)))}"
            if self.has_returns
            else ""
        )
        verb = "averages" if len(self) == 1 else "average"
        steps = number_text(float(self.lengths.mean()))
        return f"{counted(len(self), 'demonstration')}{where} {verb} {steps} steps{score}."

    def facts(self) -> list[str]:
        contents, missions = self.contents, {episode.mission for episode in self.episodes} - {None}
        facts = [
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
        return [str(fact) for fact in facts if fact]

    def table(self) -> "pd.DataFrame":
        """One row a demonstration. Columns that the set has nothing for are left out."""
        import pandas as pd

        names = ("mission", "name", "noise", "success")
        known = {name: [getattr(episode, name) for episode in self.episodes] for name in names}
        columns = {"number": self.numbers, **known, "length": self.lengths, "return": self.returns}
        return pd.DataFrame(columns).dropna(axis="columns", how="all")

    def select(
        self,
        *,
        mission: str = "",
        lengths: tuple[float, float] | None = None,
        returns: tuple[float, float] | None = None,
        unique: bool = False,
        without: Iterable[int] = (),
    ) -> "DemoSet":
        """Those whose mission has all these words and that lie in these ranges, both ends included.

        Args:
            unique: leave out repeats.
            without: indices to leave out, such as `overlap(other).identical`.
        """
        kept = np.ones(len(self), dtype=bool)
        if words := mission.casefold().split():
            missions = ((episode.mission or "").casefold() for episode in self.episodes)
            kept &= [all(word in text for word in words) for text in missions]
        for values, limits in ((self.lengths, lengths), (self.returns, returns)):
            if limits is not None:
                kept &= (limits[0] <= values) & (values <= limits[1])
        kept[[*without, *(self.duplicates if unique else ())]] = False
        if not kept.any():
            raise UsageError(f"No demonstration in {self.name} fits these filters. Loosen them.")
        if kept.all():
            return self
        note = f"These are {kept.sum():,} of the {len(self):,} demonstrations in {self.name}."
        contents = self.contents.take(np.flatnonzero(kept).tolist())
        return replace(
            self, contents=replace(contents, notes=(*contents.notes, note)), numbers=self.numbers[kept]
        )

    def overlap(self, other: "DemoSet") -> inspection.Overlap:
        return inspection.overlap(self.contents, other.contents)

    def overlap_sentence(self, other: "DemoSet") -> str:
        shared = self.overlap(other)
        counts = {"demonstration": len(shared.identical)}
        if self.contents.kind not in ("frames", "none"):
            counts["start"] = len(shared.same_start)
        if self.episodes[0].seed is not None and other.episodes[0].seed is not None:
            counts["seed"] = len(shared.same_seed)
        parts = [counted(count, what) if count else f"no {what}" for what, count in counts.items()]
        return f"Shared with {other.name}: {', '.join(parts)}."

    def with_pairs(self, snippets: int, whole: int = 0, *, seed: int = 0) -> "DemoSet":
        """With preference pairs drawn as T-REX draws them, ready to be saved as `lmdb-pairs`."""
        for what, number in (("snippet pairs", snippets), ("whole pairs", whole)):
            check_whole_number(f"The number of {what}", number, 0, MOST_EPISODES)
        check_whole_number("The seed", seed, 0, 2**63)
        return replace(self, contents=with_pairs(self.contents, snippets, whole, np.random.default_rng(seed)))

    def format_for(self, path: Path, format: str | None = None) -> str:
        if format is None and self.contents.pairs and path.suffix.lower() == ".lmdb":
            format = "lmdb-pairs"
        levels = {episode.noise for episode in self.episodes}
        return choose_format(path, self.contents.kind, asked=format, ladder=len(levels - {None}) > 1)

    def save(self, path: PathLike, format: str | None = None, *, overwrite: bool = False) -> list[str]:
        """Write the set, in the format that the name implies by default. Returns what it could not hold."""
        target = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111  These never raise.
        form = self.format_for(target, format)
        if os.path.lexists(target) and not overwrite:
            raise UsageError(f"{target} exists. Choose another name, or ask to overwrite it.")
        return write_demonstrations(self.contents, target, form)

    def track(self, index: int) -> Track:
        """One demonstration, ready for the player. Its film starts rendering now, in the background."""
        alone = self.contents.take([index])
        (episode,), film = alone.episodes, None
        if can_draw(alone, episode):
            identity = [inspection.fingerprints(alone)[0].hex(), alone.env, alone.timing, episode.seed]
            film = open_workspace().films.request(
                f"demo-{digest(identity)}", partial(draw_demonstration, alone)
            )
        facts = [
            f"number {self.numbers[index]}",
            episode.true_return is not None and f"return {number_text(episode.true_return)}",
            episode.noise and f"ε = {episode.noise:g}",
            alone.kind == "grids" and "the agent's view",
            film is None and alone.kind == "vectors" and "no film without its env and seed",
        ]
        hidden = {"Action": not alone.has_actions, "Reward": alone.rewards == "returns"}
        return Track(
            title=printable(episode.mission or episode.name or self.name),
            subtitle=" · ".join(str(fact) for fact in facts if fact),
            steps=episode.length,
            film=film,
            curves=[curve for curve in episode_curves(episode) if not hidden.get(curve.panel)],
        )

    def save_film(self, index: int, path: PathLike) -> Path:
        """A GIF or an MP4, by suffix."""
        return save_tracks([self.track(index)], path)


def open_demos(path: PathLike, *, env: str | None = None) -> DemoSet:
    """Open demonstrations in any format that docs/demos.md lists. A bad episode is left out, with a note.

    Args:
        env: the env that they were recorded in, where neither the file nor its path says.
    """
    source = source_path(path)
    contents = open_demonstrations(source)
    contents = replace(contents, env=env or contents.env)
    names: tuple[str, ...] = GRID_ACTIONS if contents.kind == "grids" else ()
    if contents.env and (env or not names):
        try:
            facts = open_workspace().runner.quick.submit(env_facts, contents.env).result()
            # The Grand Challenge's players had a whole joystick, whatever the game needs.
            if contents.has_actions and not (facts.kind == "frames" and contents.action_count == _JOYSTICK):
                contents, names = within_actions(contents, facts, source), names or facts.action_names
        except (UsageError, MismatchError, MissingExtraError) as error:
            if env:
                raise
            note = f"The actions were not checked against {contents.env}: {error}"
            kept = None if isinstance(error, MismatchError) else contents.env
            contents = replace(contents, env=kept, notes=(*contents.notes, note))
    return DemoSet(source, contents, np.arange(len(contents.episodes)), names)


def partner_of(path: Path) -> Path | None:
    """A training set's validation set, or the other way round."""
    stem = path.stem.removesuffix("_valid") if path.stem.endswith("_valid") else f"{path.stem}_valid"
    partner = path.parent / f"{stem}{path.suffix}"
    return partner if stem and partner.exists() else None
