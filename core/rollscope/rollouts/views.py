"""Views of rollouts in one env."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from rollscope.rollouts.protocols import OVER_EPISODES, rollout_protocol
from rollscope.rollouts.requests import assignments, requests_for, rollout_command
from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.views.source import ViewSource, clip
from rollscope.views.view import MOST_CLIPS, Clip, View

Chart = Literal["policy", "step"]
TABLE_COLUMNS = (
    "policy",
    "mean",
    "mean_low",
    "mean_high",
    "logged",
    "against_log",
    "episodes",
    "mean_length",
)
_FEWEST_FOR_A_CURVE = 3
_PICKS: tuple[Pick, ...] = ("median", "best", "worst")


def views_of(rollouts: Rollouts) -> list[Chart]:
    """The charts that make sense, the more telling one first."""
    stepped = [one.record for one in rollouts if one.record.step is not None]
    if len({record.step for record in stepped}) < 2:
        return ["policy"]
    is_curve = max(Counter(record.run for record in stepped).values()) >= _FEWEST_FOR_A_CURVE
    return ["step", "policy"] if is_curve else ["policy", "step"]


def verdict(rollouts: Rollouts) -> View:
    return _subject(rollouts).about(f"Policies on {rollouts[0].env}").verdict()


def returns_chart(
    rollouts: Rollouts, view: Chart = "policy", playing: Sequence[tuple[str, int]] = ()
) -> View:
    """`playing` is the (rollout id, seed) of episodes that must be among its clips."""
    title = f"Returns on {rollouts[0].env}" + (", against training step" if view == "step" else "")
    dotted = [one for one in rollouts if view == "policy" or one.record.step is not None]
    subject = _subject(rollouts).about(title, rollouts.headline())
    return subject.chart(view, data=rollouts.to_frame(), clips=return_clips(dotted, playing))


def policy_table(rollouts: Rollouts) -> View:
    subject = _subject(rollouts).about(f"Scores on {rollouts[0].env}", rollouts.headline())
    return subject.table("policies", columns=TABLE_COLUMNS)


def episode_film(shown: Sequence[Rollout], seed: int, step: int = 0) -> View:
    few = Rollouts(tuple(shown))
    subject = _subject(few)
    subject = replace(subject, provenance=replace(subject.provenance, interval=""))
    rank = next((pick for pick in _PICKS if shown[0].seed_of(pick) == seed), None)
    title = f"{' beside '.join(one.name for one in shown)} on {shown[0].env}"
    which = f"The {rank} of {len(shown[0].seeds):,} episodes" if rank else "One episode"
    sentence = f"{which}{f' of {shown[0].name}' * (len(shown) > 1)}, from seed {seed}."
    if subject.name == "rollout":
        return subject.about(title, sentence).film(seed, step=step or None)
    return subject.about(title, sentence).film(*range(len(shown)), episode=seed, step=step or None)


def critic_chart(rollout: Rollout) -> View:
    subject = _subject(Rollouts((rollout,)))
    notes = [*subject.provenance.notes, *rollout.critic.notes]
    subject = replace(
        subject,
        result=rollout,
        name=subject.name if subject.name == "rollout" else "rollouts[0]",
        provenance=replace(subject.provenance, notes=notes),
    )
    seeds = dict.fromkeys([*map(rollout.seed_of, _PICKS), *rollout.seeds[:MOST_CLIPS]])
    clips = [
        clip(f"Seed {seed}", partial(rollout.watch, seed), [rollout.id, seed], seeks=True) for seed in seeds
    ]
    titled = subject.about(f"The critic of {rollout.name}", rollout.headline("critic"))
    return titled.chart("critic", data=rollout.to_frame("critic"), clips=clips[:MOST_CLIPS])


def return_clips(rollouts: Sequence[Rollout], playing: Sequence[tuple[str, int]] = ()) -> list[Clip]:
    """Each policy's median episode, best policy first; then their best and worst, while there is room."""
    ranked = sorted(rollouts, key=lambda one: one.mean.value if one.mean else 0)[::-1]
    if len(ranked) > MOST_CLIPS:
        ranked = [ranked[place * (len(ranked) - 1) // (MOST_CLIPS - 1)] for place in range(MOST_CLIPS)]
    by_id = {one.id: one for one in rollouts}
    labels = {(name, seed): f"seed {seed}" for name, seed in playing if name in by_id}
    for pick in _PICKS:
        for one in ranked:
            labels.setdefault((one.id, one.seed_of(pick)), pick)
    return [
        clip(f"{by_id[name].name}, {label}", partial(by_id[name].watch, seed), [name, seed])
        for (name, seed), label in list(labels.items())[:MOST_CLIPS]
    ]


def _subject(rollouts: Rollouts) -> ViewSource:
    requests = requests_for(rollouts)
    # An id gives one rollout, not a list of one.
    alone = len(requests) == 1 and requests[0].options is None
    name = "rollout" if alone else "rollouts"
    provenance = replace(
        rollout_protocol(rollouts),
        interval=OVER_EPISODES,
        notes=[*rollouts.notes, *rollouts.log_remarks],
        command=rollout_command(rollouts),
    )
    return ViewSource(
        result=rollouts[0] if alone else rollouts,
        name=name,
        setup=assignments(name, requests),
        provenance=provenance,
    )
