"""Each view of an audit as rows."""

from typing import Any

from rollscope.rewards.audit import Audit
from rollscope.rewards.gaming import Gaming
from rollscope.rewards.picked_episodes import moments, worst_pairs
from rollscope.stats.correlation import Correlation
from rollscope.stats.intervals import Estimate

Row = dict[str, Any]


def episode_rows(audit: Audit) -> list[Row]:
    return [
        {
            "true": one.true,
            "predicted": one.predicted,
            "length": one.length,
            "group": one.group,
            "policy": one.of.episodes.name,
            "source": one.of.episodes.source,
            "seed": one.episode.seed,
        }
        for one in audit.episodes
    ]


def correlation_rows(audit: Audit) -> list[Row]:
    groups = {"All": audit.overall, **(audit.by_group if len(audit.by_group) > 1 else {})}
    return [
        {"episodes": group, "n": found.spearman.n, **with_intervals(**vars(found))}
        for group, found in groups.items()
    ]


def length_rows(audit: Audit) -> list[Row]:
    rows = {
        "Predicted against true": audit.overall.spearman,
        "Length alone against true": audit.length_spearman,
        "Predicted against true, length controlled for": audit.partial_spearman,
        "Predicted against length": audit.predicted_length_spearman,
    }
    return [
        {"comparison": name, "n": found.n, **with_intervals(spearman=found)} for name, found in rows.items()
    ]


def pair_rows(audit: Audit) -> list[Row]:
    return [
        {
            "preferred": pair.worse,
            "over": pair.better,
            "preferred_true": audit.episodes[pair.worse].true,
            "over_true": audit.episodes[pair.better].true,
            "severity": pair.severity,
        }
        for pair in worst_pairs(audit)
    ]


def moment_rows(audit: Audit, *, highest: bool) -> list[Row]:
    return [vars(found) for found in moments(audit, highest=highest)]


def gaming_rows(found: Gaming) -> list[Row]:
    return [
        {"step": step, "n": true.n, **with_intervals(predicted=predicted, true=true)}
        for step, predicted, true in zip(found.steps, found.predicted, found.true, strict=True)
    ]


def with_intervals(**estimates: Correlation | Estimate) -> Row:
    return {
        column: value
        for name, found in estimates.items()
        for column, value in ((name, found.value), (f"{name}_low", found.low), (f"{name}_high", found.high))
    }
