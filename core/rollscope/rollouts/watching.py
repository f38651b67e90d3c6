"""Episodes as the player shows them, and as film files."""

from typing import TYPE_CHECKING

from rollscope.stats.calibration import Critic
from rollscope.views.player.curves import episode_curves
from rollscope.views.player.tracks import Track
from rollscope.wording import number_text
from rollscope.workspace.home import open_workspace

if TYPE_CHECKING:
    from rollscope.rollouts.results import Rollout


def episode_track(rollout: "Rollout", seed: int, *, step: int = 0) -> Track:
    """One scored episode, ready for the player. Its film starts rendering now, in the background.

    Args:
        step: where the cursor starts. Past 0, the player starts paused.
    """
    record, episode = rollout.record, rollout.episode(seed)
    assert record.spec is not None and episode.true_return is not None
    curves = episode_curves(episode, Critic(**record.critic) if record.critic else None)
    ending = "capped" if episode.capped else {True: "success", False: "no success", None: ""}[episode.success]
    facts = [f"seed {seed}", f"return {number_text(episode.true_return)}", ending]
    return Track(
        title=rollout.name,
        subtitle=" · ".join(filter(None, facts)),
        steps=episode.length,
        film=open_workspace().film_of(record, episode, record.key, record.spec.env),
        curves=curves,
        first_step=step,
    )
