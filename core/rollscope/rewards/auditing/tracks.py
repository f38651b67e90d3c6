"""Audited episodes as the player shows them: the true and the predicted reward under the film."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rollscope.episode import FRAME_SHAPE, Episode
from rollscope.rewards.auditing.audit import Audit, AuditedEpisode
from rollscope.rewards.auditing.scores import EpisodeScore, content_key
from rollscope.rollouts.api import find_rollout
from rollscope.views.player.tracks import Curve, Track
from rollscope.views.theme import PREDICTED_COLOUR, TRUE_COLOUR
from rollscope.wording import number_text
from rollscope.workspace.films import PendingFilm
from rollscope.workspace.home import open_workspace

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
    band = (
        None if score.spread is None else (score.rewards - 2 * score.spread, score.rewards + 2 * score.spread)
    )
    return Curve(panel=panel, values=score.rewards, band=band, colour=PREDICTED_COLOUR, spikes=spikes)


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
