"""What `diff`, `check`, `find_skills` and `find_best` give back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from rollscope.comparisons import charts
from rollscope.comparisons.parting import Parting as Parting
from rollscope.comparisons.parting import Partings as Partings
from rollscope.comparisons.skills import Turn as Turn
from rollscope.comparisons.skills import score_table, skills_of, turns_of
from rollscope.errors import UsageError
from rollscope.formats.names import run_name
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.results import Metric, Rollout, Rollouts
from rollscope.stats.intervals import Estimate, difference_text, interval_text
from rollscope.stats.paired import Change, judge_change
from rollscope.stats.racing import Outcome
from rollscope.stats.sequential import paired_change
from rollscope.views.display import Displayed, checked_place, chosen_view
from rollscope.views.inline import InlinePlayer
from rollscope.views.player.tracks import Mark
from rollscope.wording import counted

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


def _frame(rows: Sequence[dict[str, Any]], columns: list[str] | None = None) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)


@dataclass(frozen=True, repr=False)
class Diff(Displayed):
    """B against A, on the seeds that both have played."""

    a: Rollout
    b: Rollout
    confidence: float = 0.95
    tolerance: float = 0.0
    comparisons: int = 1
    """How many intervals have to hold together."""
    partings: Partings | None = None
    """The states where their actions part most. None if they were not looked for."""

    @property
    def metric(self) -> Metric:
        return self.b.metric

    @property
    def is_one_policy(self) -> bool:
        """The same file's content, run the same way: no number of episodes could tell them apart."""
        return self.a.record.key == self.b.record.key

    @cached_property
    def pairs(self) -> dict[int, tuple[float, float]]:
        """By seed, A's score and B's."""
        old, new = self.a.by_seed(), self.b.by_seed()
        return {seed: (old[seed], new[seed]) for seed in old if seed in new}

    @cached_property
    def difference(self) -> Estimate:
        """B minus A. If their episodes ran until settled, its interval holds wherever they stopped."""
        if not self.pairs:
            raise UsageError(
                f"{self.a.name} and {self.b.name} have no seed on which both have a {self.metric.name}. "
                "Run both on the same seeds, or choose another metric."
            )
        if self.is_one_policy:
            return Estimate(0.0, 0.0, 0.0, len(self.pairs))
        old, new = zip(*self.pairs.values(), strict=True)
        return paired_change(
            new,
            old,
            confidence=self.confidence,
            comparisons=self.comparisons,
            looks=Rollouts((self.a, self.b)).looks,
            within=self.b.measures.within(self.metric),
        )

    @property
    def verdict(self) -> Change:
        """`worse` only if the whole interval is worse by more than the tolerance."""
        return judge_change(self.difference.signed(self.metric.sign), self.tolerance)

    @property
    def settled(self) -> bool | None:
        """False if the cap came first. None if the number of episodes was fixed."""
        return None if (stopping := self.b.record.stopping) is None else stopping.settled

    @property
    def better(self) -> list[int]:
        """The seeds from which B did better, the most improved first."""
        return [seed for seed in self.by_change if self._gain(seed) > 0]

    @property
    def worse(self) -> list[int]:
        """The seeds from which B did worse, the most worsened first."""
        return [seed for seed in self.by_change if self._gain(seed) < 0]

    @cached_property
    def by_change(self) -> list[int]:
        return sorted(self.pairs, key=lambda seed: -abs(self._gain(seed)))

    @property
    def seeds_pair(self) -> bool:
        return self.a.seeds_pair and self.b.seeds_pair

    @property
    def notes(self) -> list[str]:
        both = Rollouts((self.a, self.b))
        notes = [*both.notes, *both.log_remarks]
        if not self.seeds_pair:
            notes.append(
                "Episodes depend on more than their seeds, so two with one seed need not start alike."
            )
        elif any(one.actions not in ("greedy", "noop") for one in both):
            notes.append("Actions are drawn at random, so one start's change may be luck.")
        if self.partings and self.partings.problem:
            notes.append(f"Their actions were not compared. {self.partings.problem}")
        return list(dict.fromkeys(notes))

    def headline(self, view: Literal["difference", "starts", "states"] = "difference") -> str:
        views = {
            "difference": self.sentence,
            "starts": self._starts_sentence,
            "states": self._states_sentence,
        }
        return chosen_view(view, views)

    def sentence(self, unclear: str = "cannot be told from") -> str:
        verdict, metric = self.verdict, self.metric
        if self.is_one_policy:
            return f"{self.b.name} and {self.a.name} are the same policy, so nothing changed."
        relation = {"worse": "is worse than", "better": "is better than"}.get(
            verdict, "is not shown to be worse than" if self.tolerance else unclear
        )
        allowance = f" by more than {self.tolerance:g}" if self.tolerance and verdict != "better" else ""
        sample = counted(self.difference.n, "paired episode" if self.seeds_pair else "episode")
        margin = difference_text(self.difference, sample, self.confidence, metric.gap_text)
        return f"{self.b.name} {relation} {self.a.name}{allowance}: its {metric.label} differs by {margin}."

    def to_frame(self, view: Literal["starts", "states"] = "starts") -> "pd.DataFrame":
        """A row for each start, the most changed first, or for each state where the actions part."""
        starts = [
            {"seed": seed, "a": old, "b": new, "difference": new - old}
            for seed in self.by_change
            for old, new in [self.pairs[seed]]
        ]
        states = list(map(asdict, self.partings.states if self.partings else ()))
        columns = ["seed", "step", "gap", "action_a", "action_b", "observation"]
        return chosen_view(
            view, {"starts": lambda: _frame(starts), "states": lambda: _frame(states, columns)}
        )

    def plot(self, *, marked: int | None = None) -> "Figure":
        """Each start's change. `marked` is a seed to draw a ring around."""
        return charts.changes_by_start(self.b.id, self.pairs, self.difference, self.metric, marked)

    def watch(self, episode: int | None = None, *, state: int | None = None) -> InlinePlayer:
        """A beside B. By default from the start that changed most.

        Args:
            episode: a seed.
            state: a place in `partings.states`. B is then handed A's episode at that step.
        """
        if state is None:
            return Rollouts((self.a, self.b)).watch(
                0, 1, episode=self.by_change[0] if episode is None else episode
            )
        states = self.partings.states if self.partings else ()
        parting = states[checked_place("state", state, len(states))]
        branch = find_rollout(parting.branch or "")
        if branch.error:
            raise UsageError(f"{self.b.name} cannot play on from there. {branch.error}")
        ours, theirs = (one.track(parting.seed, step=parting.step) for one in (self.a, branch))
        marks = [Mark(parting.step, "They part")]
        theirs = replace(theirs, title=f"{self.b.name}, from step {parting.step:,}", marks=marks)
        return InlinePlayer([ours, theirs])

    def _gain(self, seed: int) -> float:
        old, new = self.pairs[seed]
        return self.metric.sign * (new - old)

    def _starts_sentence(self) -> str:
        count, better, worse = len(self.pairs), len(self.better), len(self.worse)
        same = f", and the same on {count - better - worse:,}" if better + worse < count else ""
        starts = counted(count, "start" if self.seeds_pair else "seed")
        return f"Of {starts}, it did better on {better:,}{',' if same else ' and'} worse on {worse:,}{same}."

    def _states_sentence(self) -> str:
        if (found := self.partings) is None or found.problem:
            return "Their actions were not compared."
        asked = f"{counted(found.asked, 'state')} of {self.a.name}"
        if not found.states:
            return f"They choose the same action in all {asked} that both were asked about."
        first = found.states[0]
        how = f"act differently in {found.apart:,}" if found.apart else "differ only slightly"
        return f"Asked about {asked}, they {how}; most of all at step {first.step:,} from seed {first.seed}."


@dataclass(frozen=True, kw_only=True)
class Candidate:
    rollout: Rollout
    verdict: Change | Literal["failed"]
    difference: Estimate | None = None
    """Its score minus the reference's, over episodes with the same seed."""
    error: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Displayed):
    reference: Rollout
    candidates: tuple[Candidate, ...]
    confidence: float
    tolerance: float

    @property
    def passed(self) -> bool:
        """Every candidate ran, and none is worse beyond noise."""
        return not any(each.verdict in ("worse", "failed") for each in self.candidates)

    @property
    def notes(self) -> list[str]:
        rollouts = [*(each.rollout for each in self.candidates), self.reference]
        ran = Rollouts(tuple(rollout for rollout in rollouts if not rollout.error))
        notes = [*ran.notes, *ran.log_remarks]
        if len(self.candidates) > 1:
            notes.append(f"The intervals are widened so that all {len(self.candidates)} hold together.")
        return list(dict.fromkeys(notes))

    def headline(self) -> str:
        if len(self.candidates) == 1:
            return self._sentence(self.candidates[0])
        worse, failed = ([c for c in self.candidates if c.verdict == kind] for kind in ("worse", "failed"))
        share = f"{len(worse) or 'None'} of {counted(len(self.candidates) - len(failed), 'checkpoint')}"
        return (
            f"{share} {'are' if len(worse) > 1 else 'is'} worse than {self.reference.name} beyond noise."
            + (f" {len(failed)} could not be checked." if failed else "")
        )

    def to_frame(self) -> "pd.DataFrame":
        """One row for each candidate."""
        return _frame(self.rows())

    def plot(self) -> "Figure":
        """Every episode's score, the reference's first."""
        scored = [each.rollout for each in self.candidates if each.difference is not None]
        return Rollouts(tuple({each.id: each for each in (self.reference, *scored)}.values())).plot()

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "id": each.rollout.id,
                "policy": each.rollout.policy,
                "name": each.rollout.name,
                "verdict": each.verdict,
                "mean": each.rollout.score and each.rollout.score.value,
                "against_log": each.rollout.proof.verdict,
                "difference": each.difference and each.difference.value,
                "low": each.difference and each.difference.low,
                "high": each.difference and each.difference.high,
                "episodes": each.difference.n if each.difference else 0,
                "error": each.error,
            }
            for each in self.candidates
        ]

    def _sentence(self, candidate: Candidate) -> str:
        if candidate.difference is None:
            return f"{candidate.rollout.name} could not be checked. {candidate.error}"
        pair = Diff(self.reference, candidate.rollout, self.confidence, self.tolerance)
        return pair.sentence("is not shown to be worse than")


@dataclass(frozen=True, repr=False)
class Skills(Displayed):
    """One run's checkpoints in training order, and the turns that it took beyond noise."""

    checkpoints: Rollouts
    left_out: tuple[Rollout, ...] = ()
    """Those with no score, or no step."""

    @cached_property
    def seeds(self) -> list[int]:
        return sorted(set.intersection(*(set(one.seeds) for one in self.checkpoints)))

    @cached_property
    def turns(self) -> tuple[Turn, ...]:
        """Skill by skill, in training order."""
        return tuple(turns_of(self.checkpoints, self.seeds, skills_of(self.checkpoints, self.seeds)))

    @property
    def run(self) -> str:
        return run_name(self.checkpoints[0].record.run or "")

    @property
    def notes(self) -> list[str]:
        others = [
            f"{one.name} is left out. {one.error or 'It has no step, or no score.'}" for one in self.left_out
        ]
        return [*others, *self.checkpoints.notes, *self.checkpoints.log_remarks]

    def headline(self) -> str:
        """The largest gain and the largest loss, each of the first skill that has one."""
        skills = [one.skill for one in self.turns]
        ranked = sorted(self.turns, key=lambda one: (skills.index(one.skill), -abs(one.difference.value)))
        gain, loss = (next((one for one in ranked if one.is_gain == way), None) for way in (True, False))
        if not (found := sorted(filter(None, (gain, loss)), key=lambda one: one.after.record.step or 0)):
            sample = counted(len(self.seeds), "shared episode")
            return f"Along {self.run}, {sample} show no skill appearing or being lost beyond noise."
        rest = "" if loss else "; no skill was lost beyond noise"
        return f"Along {self.run}, {', and '.join(one.phrase for one in found)}{rest}."

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "skill": one.skill,
                "change": "appeared" if one.is_gain else "lost",
                "from_step": one.before.record.step,
                "to_step": one.after.record.step,
                "before": one.levels[0],
                "after": one.levels[1],
                "low": one.difference.low,
                "high": one.difference.high,
                "seeds": list(one.seeds),
            }
            for one in self.turns
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each turn. `low` and `high` bound its change, and `seeds` are the starts that took it."""
        columns = ["skill", "change", "from_step", "to_step", "before", "after", "low", "high", "seeds"]
        return _frame(self.rows(), columns)

    def plot(self, *, marked: Sequence[tuple[str, int]] = ()) -> "Figure":
        """Each start's score at each checkpoint. `marked` is as for `Rollouts`."""
        scores = score_table(self.checkpoints, self.seeds)
        return charts.starts_along_run(self.checkpoints, self.seeds, scores, self.turns, marked)

    def watch(self, turn: int = 0) -> InlinePlayer:
        """Before and after one of the `turns`, from the start that it changed most."""
        one = self.turns[checked_place("turn", turn, len(self.turns))]
        return Rollouts((one.before, one.after)).watch(0, 1, episode=one.seeds[0])


@dataclass(frozen=True, kw_only=True)
class Entrant:
    id: str
    """Of its rollout."""
    name: str
    policy: str
    outcome: Outcome | Literal["failed"]
    episodes: int
    mean: float | None = None
    """In the race. The leaders' are raised by their luck, and `Race.score` is not."""
    gap: Estimate | None = None
    """Its score minus that of the leader of its last round."""
    seed: int | None = None
    """Of a typical episode."""
    error: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Race(Displayed):
    """Checkpoints of one env, raced on shared seeds."""

    env: str
    metric: Metric
    cap: int
    entered: tuple[str, ...]
    """The ids of their rollouts, in the order of the request."""
    entrants: tuple[Entrant, ...] = ()
    """The winner first. Until the race is over, that is the leader so far."""
    is_over: bool = False
    fresh: str | None = None
    """The id of the winner's rollout on seeds that took no part in choosing it."""
    score: Estimate | None = None
    """The winner's, on those."""
    notes: tuple[str, ...] = ()

    @property
    def winner(self) -> Entrant | None:
        return next((one for one in self.entrants if one.outcome == "winner" and self.is_over), None)

    @property
    def episodes(self) -> int:
        """All that it took, stored ones included."""
        return sum(one.episodes for one in self.entrants) + (self.score.n if self.score else 0)

    @property
    def episodes_of_all(self) -> int:
        """What it would take to run each for as long as the winner, and to score that afresh."""
        counts = [one.episodes for one in self.entrants if one.outcome != "failed"]
        return len(counts) * max(counts, default=0) + (self.score.n if self.score else 0)

    def headline(self) -> str:
        outcomes = Counter(one.outcome for one in self.entrants)
        count, beaten, metric = len(self.entrants) - outcomes["failed"], outcomes["worse"], self.metric
        if (winner := self.winner) is None:
            if self.is_over:
                return f"No checkpoint has a {metric.name} on {self.env}, so none is best."
            left = outcomes["winner"] + outcomes["finalist"]
            if left == 1 < count:
                return f"One of {count} is left on {self.env}, and is being scored on fresh seeds."
            return f"No winner yet on {self.env}" + (
                f": {left} of {count} are still in the race." if count else "."
            )
        score = "could not be scored on fresh seeds"
        if self.score is not None:
            interval = interval_text(self.score, "fresh episode", metric.text)
            verb = "scores" if metric.is_return else f"has {metric.label}"
            score = f"{verb} {metric.text(self.score.value)} {interval}"
        if count == 1:
            return f"{winner.name} ran alone on {self.env}, and {score}."
        if beaten == count - 1:
            return f"{winner.name} is the best of {count} on {self.env} beyond noise, and {score}."
        rivals = counted(count - 1 - beaten, "other")
        return (
            f"{winner.name} is the pick of {count} on {self.env}, with {rivals} not ruled out, and {score}."
        )

    def summary_line(self) -> str:
        outcomes = Counter[str](one.outcome for one in self.entrants)
        words = {
            "worse": "beaten beyond noise",
            "set aside": "set aside as level or behind",
            "failed": "failed",
        }
        parts = ", ".join(f"{outcomes[kind]} {text}" for kind, text in words.items() if outcomes[kind])
        cost = f"{self.episodes:,} episodes"
        if self.episodes < self.episodes_of_all:
            cost += f", against {self.episodes_of_all:,} to run all as long as the leader"
        return f"{parts}{parts and '. '}{cost}." if self.episodes_of_all else ""

    def rows(self) -> list[dict[str, Any]]:
        return [
            {name: value for name, value in vars(one).items() if name != "gap"}
            | {
                "difference": one.gap and one.gap.value,
                "low": one.gap and one.gap.low,
                "high": one.gap and one.gap.high,
            }
            for one in self.entrants
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each checkpoint. `difference` is from the leader of its last round."""
        return _frame(self.rows())

    def plot(self, *, marked: str | None = None) -> "Figure":
        """`marked` is the id of an entrant to draw a ring around."""
        rows = [row for row in self.rows() if row["outcome"] != "failed"]
        return charts.race_course(rows, self.score, self.metric, marked)

    def watch(self, place: int = 0) -> InlinePlayer:
        """A typical episode of one of the `entrants`, by default the winner."""
        one = self.entrants[checked_place("entrant", place, len(self.entrants))]
        if one.seed is None:
            raise UsageError(f"{one.name} has no episode to show. {one.error}")
        return find_rollout(one.id).watch(one.seed)
