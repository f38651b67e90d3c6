"""Each view of an audit in one sentence, as rows, and as tracks for the player."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import FRAME_SHAPE, Episode
from rollscope.rewards.auditing.audit import BEYOND, Audit, AuditedEpisode
from rollscope.rewards.auditing.scores import EpisodeScore, content_key
from rollscope.rollouts.api import find_rollout
from rollscope.stats.correlation import Correlation, spearman
from rollscope.stats.intervals import Estimate
from rollscope.views.display import checked_place
from rollscope.views.player.tracks import Curve, Track
from rollscope.views.theme import PREDICTED_COLOUR, TRUE_COLOUR
from rollscope.wording import counted, number_text
from rollscope.workspace.films import PendingFilm
from rollscope.workspace.home import open_workspace


def agreement(audit: Audit) -> str:
    found, name = audit.overall.spearman, audit.reward.label
    if found.value is None:
        scored = counted(len(audit.episodes), "episode")
        return f"{name} has scored {scored}, but its agreement with the truth is undefined."
    sentence = f"{name} ranks {counted(found.n, 'episode')} {_in_words(audit)}: Spearman {found}"
    beyond = audit.by_group[BEYOND].spearman if BEYOND in audit.by_group else None
    if audit.length_warning:
        return f"{sentence}, but length may be why."
    if _is_clear(audit.unclustered_spearman) and not _is_clear(found):
        return f"{sentence}, but {len(set(audit.policies))} policies are too few to rely on."
    if beyond is not None and beyond.value is not None:
        return f"{sentence}, and {beyond.brief} on the {beyond.n} that beat every demonstration."
    return f"{sentence}."


def length(audit: Audit) -> str:
    name, own, rival = audit.reward.label, audit.overall.spearman, audit.length_spearman
    if audit.lengths.min() == audit.lengths.max():
        steps = counted(int(audit.lengths[0]), "step")
        return f"Every episode lasts {steps}, so length cannot explain {name}."
    if own.value is None or rival.value is None:
        return f"The Spearman correlation of {name} with episode length is {audit.predicted_length_spearman}."
    if audit.length_warning:
        return f"It may be only length: {name} has Spearman {own.brief}, and length alone has {rival.brief}."
    is_more = (audit.partial_spearman.low or 0) > 0
    opening = "It is more than length" if is_more else "It is not clearly more than length"
    own_score = f"{name} reaches Spearman {own.brief}"
    return f"{opening}: {own_score}, where episode length alone reaches {rival.brief}."


def misordered_pair(audit: Audit, rank: int) -> str:
    if not (pairs := audit.worst_pairs):
        return f"{audit.reward.label} puts no two of these episodes the wrong way round."
    pair = pairs[checked_place("pair", rank, len(pairs))]
    worse, better = (number_text(audit.episodes[place].true) for place in (pair.worse, pair.better))
    return f"{audit.reward.label} prefers an episode with true return {worse} to one with {better}."


def moment(audit: Audit, rank: int, *, highest: bool) -> str:
    listed = audit.moments(highest=highest)
    found = listed[checked_place("moment", rank, len(listed))]
    one = audit.episodes[found.episode]
    sentence = f"{audit.reward.label} pays {number_text(found.reward)} at step {found.step} of {one.name}"
    if one.true_rewards is None:
        return f"{sentence}."
    return f"{sentence}, where the true reward is {number_text(float(one.true_rewards[found.step]))}."


def gaming(audit: Audit) -> str:
    name, found = audit.reward.label, audit.gaming
    if found.parting is None:
        first, last = (number_text(mean.value) for mean in (found.true[0], found.true[-1]))
        return (
            f"No sign that {name} is gamed: the true return goes from {first} to {last}, "
            "and never clearly falls while the predicted one rises."
        )
    peak, trough = (number_text(found.true[place].value) for place in found.parting)
    return (
        f"{name} is being gamed: after step {found.steps[found.parting[0]]:,} the predicted return "
        f"rises while the true return falls from {peak} to {trough}."
    )


def against(audit: Audit, rival: Audit) -> str:
    found = spearman(audit.predicted, rival.predicted, clusters=audit.policies)
    return f"{audit.reward.name} and {rival.reward.name} rank these episodes with Spearman {found}."


def _is_clear(found: Correlation) -> bool:
    return found.low is not None and found.high is not None and not found.low <= 0 <= found.high


def _in_words(audit: Audit) -> str:
    found = audit.unclustered_spearman
    if found.value is None or not _is_clear(found):
        return "with no clear link to the true reward"
    if found.value < 0:
        return "backwards"
    return "much as the true reward does" if found.value >= 0.8 else "only partly as the true reward does"


Row = dict[str, Any]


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
    return [{"comparison": name, "n": one.n, **with_intervals(spearman=one)} for name, one in rows.items()]


def pair_rows(audit: Audit) -> list[Row]:
    return [
        {
            "preferred": pair.worse,
            "over": pair.better,
            "preferred_true": audit.episodes[pair.worse].true,
            "over_true": audit.episodes[pair.better].true,
            "severity": pair.severity,
        }
        for pair in audit.worst_pairs
    ]


def moment_rows(audit: Audit, *, highest: bool) -> list[Row]:
    return [vars(found) for found in audit.moments(highest=highest)]


def gaming_rows(audit: Audit) -> list[Row]:
    found = audit.gaming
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


_ATARI_STEPS_PER_SECOND = 15
_ENLARGEMENT = 4


def audited_track(audit: Audit, episode: int, step: int = 0, rival: Audit | None = None) -> Track:
    """With a `rival` audit of the same episodes, each reward gets a panel under its own name."""
    one = audit.episodes[episode]
    panels = {f"Predicted ({audit.reward.transform})": one}
    if rival is not None:
        panels = {audit.reward.label: one, rival.reward.label: rival.episodes[episode]}
    predicted = [_predicted(panel, scored.score, spikes=scored is one) for panel, scored in panels.items()]
    true, facts = [], [one.name_in_set]
    if one.true_rewards is not None:
        true.append(Curve(panel="True reward", values=one.true_rewards, colour=TRUE_COLOUR))
        facts.append(f"true {number_text(one.true)}")
    return Track(
        title=one.of.episodes.name,
        subtitle=" · ".join([*facts, f"predicted {number_text(one.predicted)}"]),
        steps=one.length,
        film=_film(one),
        curves=(*true, *predicted),
        first_step=step,
    )


def _predicted(panel: str, score: EpisodeScore, *, spikes: bool) -> Curve:
    """The band is two standard deviations between members, masks or posterior samples."""
    mean, spread = score.rewards, score.spread
    band = None if spread is None else (mean - 2 * spread, mean + 2 * spread)
    return Curve(panel=panel, values=mean, band=band, colour=PREDICTED_COLOUR, spikes=spikes)


def _film(one: AuditedEpisode) -> PendingFilm | None:
    source = one.of.episodes.source
    if one.episode.seed is not None and not Path(source).is_absolute():
        return find_rollout(source).track(one.episode.seed).film
    # A file of vectors says too little to pose or replay its env.
    if one.of.episodes.observation_shape != FRAME_SHAPE:
        return None
    name = f"frames-{content_key(replace(one.of.episodes, episodes=[one.episode]))}"
    return open_workspace().films.request(name, partial(_film_frames, one.episode))


def _film_frames(episode: Episode, path: Path) -> float:
    from rollscope.media.video import write_video

    assert episode.observations is not None
    newest = (episode.observations[step][..., -1] for step in range(len(episode.observations)))
    enlarged = (np.repeat(np.repeat(frame, _ENLARGEMENT, 0), _ENLARGEMENT, 1) for frame in newest)
    write_video(enlarged, path, fps=_ATARI_STEPS_PER_SECOND)
    return _ATARI_STEPS_PER_SECOND
