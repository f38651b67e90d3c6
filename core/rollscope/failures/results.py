"""What `find_failures` and `branch` give back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rollscope.errors import UsageError
from rollscope.failures import charts
from rollscope.failures.analysis import Analysis, Group, Prediction
from rollscope.failures.known_envs import Ending
from rollscope.failures.options import FailureOptions
from rollscope.rollouts.results import Rollout
from rollscope.stats.intervals import Estimate, binomial_interval
from rollscope.views.display import Displayed, checked_place, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import Mark, Track
from rollscope.wording import counted, number_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

__all__ = ["Branches", "Failures", "Group", "HandOver", "Prediction", "share_text"]
_MOST_IN_A_HEADLINE = 3


@dataclass(frozen=True, repr=False)
class Failures(Displayed):
    """One policy's episodes, in groups by how they go and end."""

    rollout: Rollout
    options: FailureOptions
    fresh: Rollout | None = None
    """The same policy on later seeds, which serve only to check rules."""

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.rollout, self.options)

    @cached_property
    def groups(self) -> list[Group]:
        """Failures first, and the larger first."""
        return self.analysis.groups(self._predictions)

    @property
    def failing(self) -> list[Group]:
        return [group for group in self.groups if group.failed]

    @property
    def share(self) -> Estimate:
        """Of the episodes that fail in any way, with its 95% interval."""
        return binomial_interval(int(self.analysis.failed.sum()), len(self.analysis.seeds))

    @property
    def starts(self) -> Prediction | None:
        """What predicts failing in any way. None if no episode fails."""
        return self._predictions.get(None, next(iter(self._predictions.values()), None))

    @property
    def is_unchecked(self) -> bool:
        return any(one.pattern == "unchecked" for one in self._predictions.values())

    @property
    def typical(self) -> int:
        """The seed of a typical episode of the commonest failure, or else of the worst episode."""
        if self.failing:
            return self.failing[0].typical
        return self.analysis.seeds[int(np.argmin(self.rollout.returns[: self.share.n]))]

    @property
    def notes(self) -> list[str]:
        notes = [self.analysis.judge.basis, *filter(None, [self.rollout.error])]
        if self.share.n < len(self.rollout.seeds):
            notes.append(f"The groups are those of the first {counted(self.share.n, 'episode')}.")
        if self.is_unchecked and self.fresh and self.fresh.error:
            notes.append(f"The fresh seeds could not be run. {self.fresh.error}")
        if not self.rollout.seeds_pair:
            notes.append("Episodes here may depend on earlier ones, but intervals take them as independent.")
        return [*notes, *self.rollout.notes]

    def headline(self) -> str:
        name, failing, share = self.rollout.name, self.failing, self.share
        if not failing:
            ways = _listed(self.groups)
            return f"No failure stands out in {counted(share.n, 'episode')} of {name}: {ways}."
        count = sum(len(group.seeds) for group in failing)
        return (
            f"{name} fails in {count:,} of {counted(share.n, 'episode')} {_range(share)}: {_listed(failing)}."
        )

    def start_lines(self) -> list[str]:
        """What the starts say of each way to fail, and of failing at all. Equal answers are given once."""
        said = {f"{len(one.seeds):,} {one.name}": one.starts for one in self.failing}
        if len(said) > 1 and self.starts and self.starts.rule:
            said["Any failure"] = self.starts
        sentences = {what: one.sentence for what, one in said.items() if one}
        if len(set(sentences.values())) == 1:
            return [*sentences.values()][:1]
        return [f"{what}. {sentence}" for what, sentence in sentences.items()]

    def group_of(self, seed: int) -> Group:
        self.analysis.place_of(seed)
        return next(group for group in self.groups if seed in group.seeds)

    def parting(self, seed: int) -> int | None:
        """The step at which this failing episode leaves the good ones for good. None if none stands out."""
        found = self.analysis.parting(seed)
        return found.step if found else None

    def to_frame(self, view: Literal["groups", "episodes"] = "groups") -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(chosen_view(view, {"groups": self._group_rows, "episodes": self._episode_rows}))

    def plot(
        self, view: Literal["groups", "episodes", "starts"] = "groups", *, marked: int | None = None
    ) -> "Figure":
        """Each group's share, every episode's length and return, or the starts under the clearest rule.

        Args:
            marked: the seed of an episode to draw a ring around.
        """
        views = {
            "groups": lambda: charts.shares(self.rollout.id, self.groups),
            "episodes": lambda: charts.courses(self.rollout, self.groups, marked),
            "starts": lambda: charts.starts(
                self.rollout, self.groups, self.analysis, self._clearest()[1], marked
            ),
        }
        return chosen_view(view, views)

    @property
    def rules(self) -> list[tuple[str, Prediction]]:
        """Those that hold, the clearest first, each after what it predicts."""
        ways = {way: "fail" if way is None else way.said_of(0) for way in self._predictions}
        held = [(ways[way], one) for way, one in self._predictions.items() if one.rule]
        return sorted(held, key=lambda pair: pair[1].fresh.p_value if pair[1].fresh else 1)

    def rule_headline(self) -> str:
        what, rule = self._clearest()
        return f"Episodes are likelier to {what}{rule.sentence.removeprefix('Likelier')}"

    def watch(self, episode: int | None = None, *, beside_good: bool = False) -> InlinePlayer:
        """An episode by its seed, by default the `typical` one, with the moment marked where it goes wrong.

        Args:
            beside_good: add the good episode whose start is most like its own.
        """
        seed = self.typical if episode is None else episode
        good = self.analysis.nearest_good(seed) if beside_good else None
        return InlinePlayer([self.track(one) for one in (seed, good) if one is not None])

    def track(self, seed: int) -> Track:
        words = self.analysis.endings[self.analysis.place_of(seed)].said_of(1)
        marks = [Mark(*found)] if (found := self.analysis.parting(seed)) else []
        return replace(self.rollout.track(seed), title=words[0].upper() + words[1:], marks=marks)

    @cached_property
    def _predictions(self) -> dict[Ending | None, Prediction]:
        return self.analysis.checked(self.fresh)

    def _clearest(self) -> tuple[str, Prediction]:
        if not self.rules:
            raise UsageError("No rule about the starts holds, so there is none to draw. Try 'episodes'.")
        return self.rules[0]

    def _group_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "group": group.name,
                "failed": group.failed,
                "episodes": len(group.seeds),
                "share": group.share.value,
                "share_low": group.share.low,
                "share_high": group.share.high,
                "mean_return": group.mean_return,
                "typical_seed": group.typical,
                "starts": group.starts and group.starts.sentence,
            }
            for group in self.groups
        ]

    def _episode_rows(self) -> list[dict[str, Any]]:
        groups = {seed: group for group in self.groups for seed in group.seeds}
        return [
            {"seed": one.seed, "group": own.name, "failed": own.failed}
            | {"return": one.true_return, "length": one.length}
            for one in self.rollout.summaries
            if (own := groups.get(one.seed))
        ]


@dataclass(frozen=True, kw_only=True)
class HandOver:
    """The tries from one step. Tries that are all the same count as one."""

    step: int
    rollout: Rollout
    endings: tuple[Ending, ...]

    @property
    def tries(self) -> int:
        return len(self.endings)

    @property
    def saved(self) -> int:
        """How many did not fail."""
        return sum(not ending.failed for ending in self.endings)

    @property
    def share(self) -> Estimate | None:
        return binomial_interval(self.saved, self.tries) if self.tries > 1 else None

    @property
    def returns(self) -> list[float]:
        """Of whole episodes, the shared steps included."""
        return self.rollout.returns[: self.tries]

    @property
    def shown(self) -> list[int]:
        """The first try that was saved and the first that was not, by place."""
        failed = [ending.failed for ending in self.endings]
        return [failed.index(kind) for kind in (False, True) if kind in failed]


@dataclass(frozen=True, repr=False)
class Branches(Displayed):
    """One episode, handed at some of its steps to another policy, or to its own for another try."""

    failures: Failures
    """Its judgement of the original episodes also says whether a try is saved."""
    seed: int
    rollouts: tuple[Rollout, ...]

    @cached_property
    def hand_overs(self) -> list[HandOver]:
        """By step. One whose tries have not all finished is left out, since the short ones finish first."""
        found = []
        for one in self.rollouts:
            assert one.record.spec and one.record.spec.branch
            if len(one.seeds) == one.record.episodes:
                is_one = len({summary.fingerprint for summary in one.summaries}) == 1
                endings = self.failures.analysis.endings_of(one, one.episodes()[: 1 if is_one else None])
                found.append(HandOver(step=one.record.spec.branch.step, rollout=one, endings=tuple(endings)))
        return found

    @property
    def failed(self) -> bool:
        """Whether the original episode did."""
        return self.failures.group_of(self.seed).failed

    @property
    def heir(self) -> str:
        """Who takes over, in words."""
        name = "the same policy" if self.is_same_policy else self.rollouts[0].name
        return f"{name}, sampling," if self.rollouts[0].actions.startswith("sampled") else name

    @property
    def is_same_policy(self) -> bool:
        heir, origin = self.rollouts[0].record.spec, self.failures.rollout.record.spec
        return bool(heir and origin and heir.policy == origin.policy)

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(one.error for one in self.rollouts if one.error))

    @property
    def notes(self) -> list[str]:
        notes = [*self.errors, self.failures.analysis.judge.basis, *self.rollouts[0].record.notes]
        if any(one.tries == 1 < one.rollout.record.episodes for one in self.hand_overs):
            notes.append("Tries that had the same actions and rewards count as one.")
        return [*notes, "The env's own luck is part of the state, so it is the same in every try."]

    def headline(self) -> str:
        if not (found := self.hand_overs):
            return f"No branch has finished. {' '.join(self.errors)}".strip()
        ending = self.failures.analysis.endings[self.failures.analysis.place_of(self.seed)]
        verb = "saves it" if self.failed else "does not fail either"
        opening = f"Seed {self.seed} {ending.said_of(1)}."
        if not (saving := [one for one in found if one.saved]):
            steps = f"any of {len(found)} steps" if len(found) > 1 else f"step {found[0].step:,}"
            tries = counted(sum(one.tries for one in found), "try", "tries")
            is_fixed = all(one.tries == 1 < one.rollout.record.episodes for one in found)
            hint = " Its tries do not differ, so try another policy." * is_fixed
            return f"{opening} From {steps}, {self.heir} fails {'too ' * self.failed}({tries}).{hint}"
        last, later = saving[-1], [one for one in found if one.step > saving[-1].step]
        # The latest step was picked for being saved, so an interval would flatter it.
        interval = f" {_range(last.share)}" if last.share and len(found) == 1 else ""
        count = f" in {last.saved:,} of {last.tries:,} tries{interval}" if last.tries > 1 else ""
        limit = f", but not from step {later[0].step:,}" if later else ""
        return f"{opening} From step {last.step:,}, {self.heir} {verb}{count}{limit}."

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {
                "step": one.step,
                "tries": one.tries,
                "saved": one.saved,
                "share": one.saved / one.tries,
                "share_low": one.share and one.share.low,
                "share_high": one.share and one.share.high,
                "mean_return": float(np.mean(one.returns)),
            }
            for one in self.hand_overs
        )

    def plot(self, *, marked: tuple[int, int] | None = None) -> "Figure":
        """Each try's return against the step of its hand-over. `marked` is a (step, try) to ring."""
        tries = [
            charts.Try(one.step, place, paid, not ending.failed, ending.said_of(1))
            for one in self.hand_overs
            for place, (paid, ending) in enumerate(zip(one.returns, one.endings, strict=True))
        ]
        original = self.failures.rollout.by_seed("return")[self.seed]
        return charts.branches(tries, original, self.failures.parting(self.seed), marked)

    def at(self, step: int | None = None) -> HandOver:
        """By default, the latest from which a try was saved, or else the first."""
        if not (found := self.hand_overs):
            raise UsageError(self.headline())
        if step is None:
            return next((one for one in reversed(found) if one.saved), found[0])
        if step not in (steps := [one.step for one in found]):
            raise UsageError(f"Nothing was handed over at step {step}. Choose from: {str(steps)[1:-1]}.")
        return found[steps.index(step)]

    def watch(self, step: int | None = None, attempt: int | None = None) -> InlinePlayer:
        """The original beside a try from this step: by default, one that was saved if any was.

        Args:
            attempt: which try, counted from 0.
        """
        one = self.at(step)
        place = one.shown[0] if attempt is None else checked_place("try", attempt, one.tries)
        words, original = one.endings[place].said_of(1), self.failures.track(self.seed)
        track = replace(
            one.rollout.track(one.rollout.seeds[place]),
            title=f"From step {one.step:,}: {words}",
            subtitle=f"{self.heir.rstrip(',')} · return {number_text(one.returns[place])}",
            marks=[Mark(one.step, "Hand-over")],
        )
        return InlinePlayer([original, track])


def share_text(share: Estimate) -> str:
    return "{} ({} to {})".format(*map(charts.percent, (share.value, share.low, share.high)))


def _range(share: Estimate) -> str:
    return f"(95% interval {charts.percent(share.low)} to {charts.percent(share.high)})"


def _listed(groups: Sequence[Group]) -> str:
    named = groups if len(groups) <= _MOST_IN_A_HEADLINE else groups[: _MOST_IN_A_HEADLINE - 1]
    parts = [f"{len(group.seeds):,} {group.name}" for group in named]
    if rest := sum(len(group.seeds) for group in groups[len(named) :]):
        parts.append(f"{rest:,} go other ways")
    return "; ".join(parts)
