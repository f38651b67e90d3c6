"""Views of rollouts in one env."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from rollscope.rollouts.proof import Verdict
from rollscope.rollouts.protocols import (
    OVER_EPISODES,
    UNDER_LOOKS,
    assignments,
    requests_for,
    rollout_command,
    rollout_protocol,
    seed_range,
)
from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.views.source import ViewSource, call, clip, flags
from rollscope.views.view import MOST_CLIPS, Clip, Provenance, View

Chart = Literal["policy", "step"]
_TABLE_COLUMNS = (
    "policy",
    "mean",
    "mean_low",
    "mean_high",
    "logged",
    "against_log",
    "episodes",
    "mean_length",
)
_METRIC_COLUMNS = ("policy", "metric", "mean", "mean_low", "mean_high", "episodes", "mean_return")
_OVER_RATES = "Clopper and Pearson's binomial interval over episodes, 95%"
_FEWEST_FOR_A_CURVE = 3
_PICKS: tuple[Pick, ...] = ("median", "best", "worst")
_VERDICT_VERBS: dict[Verdict, tuple[str, str]] = {
    "matches": ("matches", "match"),
    "differs": ("differs", "differ"),
    "too few episodes to tell": ("has too few episodes to tell", "have too few episodes to tell"),
}


def views_of(rollouts: Rollouts) -> list[Chart]:
    """The charts that make sense, the more telling one first."""
    stepped = [one.record for one in rollouts if one.record.step is not None]
    if len({record.step for record in stepped}) < 2:
        return ["policy"]
    is_curve = max(Counter(record.run for record in stepped).values()) >= _FEWEST_FOR_A_CURVE
    return ["step", "policy"] if is_curve else ["policy", "step"]


def summary_line(results: Rollouts) -> str:
    """How the episodes were run, and how many scores agree with their logs."""
    actions = " or ".join(dict.fromkeys(r.actions for r in results if r.policy not in ("noop", "random")))
    seeds = sorted({seed for rollout in results for seed in rollout.seeds})
    starts = f"{'Seeds' if len(seeds) > 1 else 'Seed'} {seed_range(seeds)}"
    if (fewest := min(len(rollout.seeds) for rollout in results)) < len(seeds):
        starts += f", of which some policies played only {fewest:,}"
    verdicts = Counter(rollout.proof.verdict for rollout in results)
    counts = [
        f"{verdicts[verdict]} {one if verdicts[verdict] == 1 else several}"
        for verdict, (one, several) in _VERDICT_VERBS.items()
        if verdicts[verdict]
    ]
    agreement = f" Against their logs: {', '.join(counts)}." if counts else ""
    return f"{starts}{actions and f', {actions} actions'}.{agreement} Click a dot to watch that episode."


def verdict(rollouts: Rollouts) -> View:
    return rollouts_source(rollouts).about(f"Policies on {rollouts[0].env}").verdict()


def returns_chart(
    rollouts: Rollouts, view: Chart = "policy", playing: Sequence[tuple[str, int]] = ()
) -> View:
    """`playing` is the (rollout id, seed) of episodes that a page rings, and that are among its clips."""
    what = "Returns" if rollouts.metric.is_return else rollouts.metric.label
    title = f"{what} on {rollouts[0].env}" + (", against training step" if view == "step" else "")
    dotted = [one for one in rollouts if view == "policy" or one.record.step is not None]
    source = rollouts_source(rollouts).about(title, rollouts.headline)
    marks = {"marked": playing} if playing else None
    return source.chart(
        view, data=rollouts.to_frame, clips=partial(return_clips, dotted, playing), marks=marks
    )


def policy_table(rollouts: Rollouts) -> View:
    source = rollouts_source(rollouts).about(f"Scores on {rollouts[0].env}", rollouts.headline)
    return source.table("policies", columns=_TABLE_COLUMNS if rollouts.metric.is_return else _METRIC_COLUMNS)


def metric_table(rollouts: Rollouts) -> View:
    source = rollouts_source(rollouts, interval=f"{OVER_EPISODES}; for rates, {_OVER_RATES}")
    return source.about(f"Every metric on {rollouts[0].env}", rollouts.headline).table("metrics")


def episode_film(shown: Sequence[Rollout], seed: int, step: int = 0) -> View:
    first = shown[0]
    rank = next((pick for pick in _PICKS if first.seed_of(pick) == seed), None)
    title = f"{' beside '.join(one.name for one in shown)} on {first.env}"
    which = f"The {rank} of {len(first.seeds):,} episodes" if rank else "One episode"
    if len(shown) == 1:
        source = rollouts_source(first, interval="").about(title, f"{which}, from seed {seed}.")
        return source.film(seed, step=step or None)
    source = rollouts_source(Rollouts(tuple(shown)), interval="").about(
        title, f"{which} of {first.name}, from seed {seed}."
    )
    return source.film(*range(len(shown)), episode=seed, step=step or None)


def critic_chart(rollout: Rollout) -> View:
    seeds = list(dict.fromkeys([*map(rollout.seed_of, _PICKS), *rollout.seeds]))[:MOST_CLIPS]
    clips = [
        clip(f"Seed {seed}", partial(rollout.watch, seed), [rollout.id, seed], seeks=True) for seed in seeds
    ]
    critic = rollout.critic
    source = rollouts_source(rollout, notes=critic.notes).about(
        f"The critic of {rollout.name}", critic.headline
    )
    return source.chart("critic", data=critic.to_frame, clips=clips)


def overview(rollouts: Rollouts, most_clips: int) -> list[View]:
    """For a report: the returns, and of several policies, the best beside a rival and all their scores."""
    best = rollouts.best()
    seed = best.seed_of("median")
    shown = [best, *_rival(rollouts, best, seed)]
    chart = returns_chart(rollouts, "policy", [(one.id, seed) for one in shown])
    views = [replace(chart, title=f"Best checkpoints on {best.env}", clips=chart.clips[:most_clips])]
    if len(rollouts) > 1:
        views.append(replace(episode_film(shown, seed), title=f"Side by side on {best.env}"))
        views.append(policy_table(rollouts))
    if "success" in rollouts.metric_names(replay=False) and rollouts.metric.is_return:
        views.append(replace(returns_chart(rollouts.scored_by("success")), clips=()))
    return views


def return_clips(rollouts: Sequence[Rollout], playing: Sequence[tuple[str, int]] = ()) -> list[Clip]:
    """Each policy's median episode, best policy first; then their best and worst, while there is room."""
    ranked = sorted(rollouts, key=lambda one: one.metric.sign * one.score.value if one.score else 0)[::-1]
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


def _rival(group: Rollouts, best: Rollout, seed: int) -> list[Rollout]:
    """The best policy of another algorithm, or else the next best."""
    others = [one for one in group if one is not best and seed in one.seeds and one.score]
    unlike = [one for one in others if one.record.algorithm != best.record.algorithm]
    return [Rollouts(tuple(unlike or others)).best()] if others else []


def rollouts_source(
    result: Rollouts | Rollout, *, interval: str = OVER_EPISODES, notes: Sequence[str] = ()
) -> ViewSource:
    """Working back to the requests scans folders and hashes files, so it waits until a pin needs it."""
    rollouts = Rollouts((result,)) if isinstance(result, Rollout) else result
    requests, metric = cache(partial(requests_for, rollouts)), rollouts.metric
    lower = metric.choice["lower_is_better"]

    def variable() -> str:
        # An id gives one rollout, not a list of one.
        return "rollout" if len(requests()) == 1 and requests()[0].options is None else "rollouts"

    def name() -> str:
        return "rollouts[0]" if isinstance(result, Rollout) and variable() == "rollouts" else variable()

    def provenance() -> Provenance:
        protocol, command = rollout_protocol(rollouts), rollout_command(rollouts)
        scoring = flags(**metric.choice, no_lower_is_better=lower is False)
        method = UNDER_LOOKS if rollouts.looks else _OVER_RATES if metric.is_rate else OVER_EPISODES
        return replace(
            protocol,
            interval=method if interval == OVER_EPISODES else interval,
            more={**protocol.more, **({"Metric": metric.meaning} if scoring else {})},
            notes=[*rollouts.notes, *rollouts.log_remarks, *notes],
            command=command and [*command, *scoring],
        )

    def setup() -> list[str]:
        scored = f"{variable()} = {call(f'{variable()}.scored_by', metric.name, lower_is_better=lower)}"
        return [*assignments(variable(), requests()), *([scored] if any(metric.choice.values()) else [])]

    return ViewSource(result=result, name=name, setup=setup, provenance=provenance)
