"""Views of what changed between two policies, along a run, and of a race."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rollscope.comparisons.api import PARTING_JOB, RACE_JOB
from rollscope.comparisons.options import PartingOptions
from rollscope.comparisons.results import Diff, Race, Skills
from rollscope.errors import RollscopeError
from rollscope.files import existing_path
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.protocols import Request, requests_for, rollout_protocol
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.views import rollouts_source
from rollscope.views.source import Code, ViewSource, call, clip, flags
from rollscope.views.view import MOST_CLIPS, Provenance, View

_PAIRED = (
    "Student's t over paired episodes, 95%; stretched for one unseen episode if a rate, or no pair differs"
)
_TURNS = "Paired, and widened so that all pairs of checkpoints and all skills hold together at 95%"
_RACED = "the winner's over fresh episodes, and the race's over all its rounds together, 95%"


def change_verdict(pair: Diff) -> View:
    return _pair_source(pair).about(f"What changed on {pair.a.env}").verdict()


def starts_chart(pair: Diff, playing: int | None = None) -> View:
    seeds = dict.fromkeys(
        [*([] if playing is None else [playing]), *pair.worse[:3], *pair.better[:3], *pair.by_change]
    )
    clips = [
        clip(f"Seed {seed}", partial(pair.watch, seed), [pair.b.id, seed])
        for seed in list(seeds)[:MOST_CLIPS]
    ]
    source = _pair_source(pair).about(
        f"What changed on {pair.a.env}, start by start",
        lambda: f"{pair.headline()} {pair.headline('starts')}",
    )
    return source.chart(
        data=pair.to_frame, clips=clips, marks=None if playing is None else {"marked": playing}
    )


def start_film(pair: Diff, seed: int) -> View:
    old, new = map(pair.metric.text, pair.pairs[seed])
    sentence = f"From seed {seed}, {pair.metric.name} went from {old} to {new}."
    return _pair_source(pair).about(f"{pair.a.name} beside {pair.b.name}", sentence).film(seed)


def parting_film(pair: Diff, state: int) -> View:
    assert pair.partings is not None
    one = pair.partings.states[state]
    sentence = (
        f"At step {one.step:,} from seed {one.seed} they choose differently, and each plays on from there."
    )
    source = _pair_source(pair, states=None if state < PartingOptions().states else state + 1)
    return source.about(f"Where {pair.b.name} parts from {pair.a.name}", sentence).film(state=state)


def skills_chart(skills: Skills, playing: Sequence[tuple[str, int]] = ()) -> View:
    by_id = {one.id: one for one in skills.checkpoints}
    points = [
        *playing,
        *((one.id, turn.seeds[0]) for turn in skills.turns for one in (turn.after, turn.before)),
    ]
    clips = [
        clip(f"{by_id[name].name}, seed {seed}", partial(by_id[name].watch, seed), [name, seed])
        for name, seed in dict.fromkeys(points)
        if name in by_id
    ]
    marks = {"marked": playing} if playing else None
    return _skills_source(skills).chart(data=skills.to_frame, clips=clips, marks=marks)


def race_verdict(race: Race) -> View:
    return _race_source(race).verdict()


def race_chart(race: Race, playing: int = 0) -> View:
    shown = [place for place, one in enumerate(race.entrants) if one.seed is not None]
    clips = [
        clip(one.name, partial(race.watch, place), [one.id, one.seed])
        for place in list(dict.fromkeys([playing, *shown]))[:MOST_CLIPS]
        for one in [race.entrants[place]]
    ]
    return _race_source(race).chart(
        data=race.to_frame, clips=clips, marks={"marked": race.entrants[playing].id}
    )


def race_table(race: Race) -> View:
    return _race_source(race).table(
        columns=("name", "outcome", "episodes", "mean", "difference", "low", "high")
    )


def race_film(race: Race, place: int) -> View:
    one = race.entrants[place]
    return (
        _race_source(race)
        .about(f"{one.name} on {race.env}", f"A typical episode, from seed {one.seed}.")
        .film(place)
    )


def overview_of_folder(folder: Path) -> Iterator[View]:
    """For a report: the latest race and the latest pair of this folder's checkpoints. It runs nothing."""
    races = (RACE_JOB.read(job) for job in RACE_JOB.recent() if job.state == "done")
    for race in (
        race for race in races if race.winner and _lie_in(folder, [one.policy for one in race.entrants])
    ):
        yield race_chart(race)
        break
    for job in (job for job in PARTING_JOB.recent() if job.state == "done"):
        with suppress(RollscopeError):  # Its rollouts may have been deleted, or its metric be a function.
            both = Rollouts(tuple(map(find_rollout, job.request["pair"])))
            if _lie_in(folder, [one.policy for one in both]):
                a, b = both.scored_by(*job.request["metric"])
                pair = Diff(a, b, partings=PARTING_JOB.read(job))
                yield starts_chart(pair)
                yield from [parting_film(pair, 0)] if pair.partings and pair.partings.states else []
                break


def _lie_in(folder: Path, policies: Sequence[str]) -> bool:
    with suppress(RollscopeError):
        return all(existing_path(policy).is_relative_to(folder) for policy in policies)
    return False


def _pair_source(pair: Diff, states: int | None = 0) -> ViewSource:
    both = Rollouts((pair.a, pair.b))
    played = rollouts_source(both)

    def setup() -> list[str]:
        made = call("rollscope.diff", Code(f"{played.name}[0]"), Code(f"{played.name}[-1]"), states=states)
        return [*played.setup, f"changed = {made}"]

    def provenance() -> Provenance:
        known = played.provenance
        command = known.command[2:]
        is_whole = list(command[:2]) == [pair.a.policy, pair.b.policy]
        return replace(
            known,
            interval=known.interval if both.looks else _PAIRED,
            notes=pair.notes,
            command=["rollscope", "diff", *command] if is_whole else (),
        )

    return ViewSource(result=pair, name="changed", setup=setup, provenance=provenance)


def _skills_source(skills: Skills) -> ViewSource:
    played = rollouts_source(skills.checkpoints)
    return ViewSource(
        result=skills,
        name="skills",
        setup=lambda: [*played.setup, f"skills = rollscope.find_skills({played.name})"],
        provenance=lambda: replace(played.provenance, interval=_TURNS),
    ).about(f"Skills along {skills.run}", skills.headline)


def _race_source(race: Race) -> ViewSource:
    def entered() -> list[Rollout]:
        return [find_rollout(one.id) for one in race.entrants if one.outcome != "failed"]

    def request() -> Request:
        """That of running all to the cap, in the order in which they were entered."""
        whole = [
            Rollout(replace(one.record, stopping=None, episodes=race.cap), ())
            for one in sorted(entered(), key=lambda one: race.entered.index(one.id))
        ]
        requests = requests_for(whole, as_they_are=False)
        if len(requests) == 1 and requests[0].options is not None:
            return requests[0]
        return Request(
            [one.policy for one in whole],
            {"env": race.env, "episodes": race.cap, "seed": whole[0].record.first_seed},
        )

    def setup() -> list[str]:
        asked = request()
        made = call("rollscope.find_best", *asked.sources, **(asked.options or {}), **race.metric.choice)
        return [f"race = {made}"]

    def provenance() -> Provenance:
        asked, choice = request(), race.metric.choice
        scoring = flags(**choice, no_lower_is_better=choice["lower_is_better"] is False)
        first = entered()[0].record.first_seed
        return replace(
            rollout_protocol(entered()),
            seeds=f"from {first} onwards in the race, and {first + race.cap} onwards for the winner's score",
            episodes=f"{race.episodes:,} in all",
            interval=_RACED,
            notes=[*filter(None, [race.summary_line()]), *race.notes],
            command=["rollscope", "best", *asked.sources, *asked.flags, *scoring],
        )

    source = ViewSource(result=race, name="race", setup=setup, provenance=provenance)
    return source.about(f"The best checkpoint on {race.env}", race.headline)
