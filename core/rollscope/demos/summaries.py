"""A set of demonstrations as charts, as a line of facts, and in the player."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rollscope.demos import inspection
from rollscope.demos.charts import action_range_figure, action_share_figure, distribution_figure
from rollscope.demos.drawing import can_draw, draw_demonstration
from rollscope.errors import UsageError
from rollscope.formats.names import printable
from rollscope.specs import digest
from rollscope.views.player.curves import episode_curves
from rollscope.views.player.tracks import Track
from rollscope.wording import counted, number_text
from rollscope.workspace.home import open_workspace

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from rollscope.demos.results import DemoSet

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


def length_chart(sets: Sequence["DemoSet"]) -> "Figure":
    return distribution_figure({name: one.lengths for name, one in _named(sets).items()}, "Length, in steps")


def return_chart(sets: Sequence["DemoSet"]) -> "Figure":
    if not any(one._has_returns for one in sets):
        raise UsageError(f"{sets[0].name} holds no returns. Plot its lengths instead.")
    return distribution_figure({name: one.returns for name, one in _named(sets).items()}, "Return")


def action_chart(sets: Sequence["DemoSet"]) -> "Figure":
    acting = {name: one for name, one in _named(sets).items() if one._contents.has_actions}
    if not acting:
        raise UsageError(f"{sets[0].name} holds no actions. Plot its lengths instead.")
    if shares := {name: one._action_shares for name, one in acting.items() if one._action_shares}:
        return action_share_figure(shares)
    return action_range_figure(
        {name: np.concatenate([episode.actions for episode in one.episodes]) for name, one in acting.items()}
    )


def facts(demos: "DemoSet") -> list[str]:
    contents, missions = demos._contents, {episode.mission for episode in demos.episodes} - {None}
    found = [
        counted(int(demos.lengths.sum()), "step"),
        missions and counted(len(missions), "mission"),
        contents.kind != "none" and counted(len(demos.duplicates), "duplicate"),
        contents.pairs and counted(len(contents.pairs), "preference pair"),
        f"{contents.format} format",
        _REWARDS[contents.rewards],
        not contents.has_actions and "no actions",
        contents.kind == "frames" and ("masked frames" if contents.masked else "unmasked frames"),
        "no observations" if contents.kind == "none" else _TIMINGS[contents.timing],
    ]
    return [str(fact) for fact in found if fact]


def overlap_sentence(demos: "DemoSet", other: "DemoSet", shared: inspection.Overlap) -> str:
    counts = {"demonstration": len(shared.identical)}
    if demos._contents.kind not in ("frames", "none"):
        counts["start"] = len(shared.same_start)
    if demos.episodes[0].seed is not None and other.episodes[0].seed is not None:
        counts["seed"] = len(shared.same_seed)
    parts = [counted(count, what) if count else f"no {what}" for what, count in counts.items()]
    return f"Shared with {other.name}: {', '.join(parts)}."


def demonstration_track(demos: "DemoSet", index: int) -> Track:
    """Its film starts rendering now, in the background."""
    alone = demos._contents.take([index])
    (episode,), film = alone.episodes, None
    if can_draw(alone, episode):
        identity = [
            inspection.fingerprints(alone)[0].hex(),
            alone.env,
            alone.env_kwargs,
            alone.timing,
            episode.seed,
        ]
        film = open_workspace().films.request(f"demo-{digest(identity)}", partial(draw_demonstration, alone))
    about = [
        f"number {demos._numbers[index]}",
        episode.true_return is not None and f"return {number_text(episode.true_return)}",
        episode.noise and f"ε = {episode.noise:g}",
        alone.kind == "grids" and "the agent's view",
        film is None and alone.kind == "vectors" and "no film without its env and seed",
    ]
    hidden = {"Action": not alone.has_actions, "Reward": alone.rewards == "returns"}
    return Track(
        title=printable(episode.mission or episode.name or demos.name),
        subtitle=" · ".join(str(fact) for fact in about if fact),
        steps=episode.length,
        film=film,
        curves=[curve for curve in episode_curves(episode) if not hidden.get(curve.panel)],
    )


def _named(sets: Sequence["DemoSet"]) -> dict[str, "DemoSet"]:
    if len(named := {one.name: one for one in sets}) == len(sets):
        return named
    return {f"{one.path.parent.name}/{one.name} ({place + 1})": one for place, one in enumerate(sets)}
