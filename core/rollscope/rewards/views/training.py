"""Views of how a reward was learned."""

from pathlib import Path
from typing import Literal

from rollscope.rewards.results.reward import OpenedReward
from rollscope.rewards.views.sources import reward_argument, reward_files, reward_text
from rollscope.rollouts.protocols import hashed
from rollscope.views.snippets import Code, call
from rollscope.views.source import ViewSource
from rollscope.views.view import Provenance, View

Chart = Literal["verdict", "training", "noise", "chains"]
_TITLES = {"noise": "Return against noise, for {}", "chains": "How the chains of {} mixed"}


def training(reward: OpenedReward, view: Chart, table: Path | None = None) -> View:
    """`table` is a published table of returns by noise."""
    argument, more = reward_argument(reward._reward), {"Reward": reward_text(reward._reward)}
    is_opened = argument.name.startswith("rollscope.")
    opening = argument.name if is_opened else call("rollscope.load_reward", Code(argument.name))
    if record := reward._reward.record:
        more["Learned from"] = ", ".join(record.sources.values())
        given = (
            (name.replace("_", " "), value) for name, value in record.options.items() if value is not None
        )
        more["Options"] = ", ".join(f"{name} {value}" for name, value in given)
    provenance = Provenance(
        files=[*reward_files(reward._reward), *(hashed(table.name, table) if table else [])],
        env=reward.env or "",
        more=more,
        notes=reward.notes,
    )
    setup = [*argument.setup, f"reward = {opening}"]
    title = _TITLES.get(view, "How {} was learned").format(reward.name)
    subject = ViewSource(result=reward, name="reward", setup=setup, provenance=provenance)
    subject = subject.about(title, reward.headline() if table is None else "")
    match view:
        case "verdict":
            return subject.verdict()
        case "chains":
            return subject.table(view)
        case "noise":
            return subject.chart(view, table=table)
    return subject.chart(data=reward.to_frame())
