"""Views of a stress test in one env."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from rollscope.robustness.charts import Marked
from rollscope.robustness.options import value_text, vary_text, vary_texts
from rollscope.robustness.results import Cell, Stress, Sweep
from rollscope.rollouts.protocols import OVER_EPISODES, Request, requests_for, rollout_protocol
from rollscope.views.source import Code, ViewSource, call, clip, flags
from rollscope.views.view import MOST_CLIPS, Clip, Provenance, View


def verdict(stress: Stress) -> View:
    return _source(stress).about(f"What breaks it on {_env(stress)}").verdict()


def curves_chart(stress: Stress, name: str | None = None, playing: Marked = ()) -> View:
    """`playing` is the (rollout id, seed) of cells that a page rings, and that come first among its clips."""
    title = f"Score against {name or 'each variation'} on {_env(stress)}"
    names = [axis.name for axis in stress.named_axes(name)]
    return _chart(
        stress,
        title,
        partial(stress.headline, name),
        [name or "curves"],
        partial(_clips, stress, stress.sweeps, names, playing),
        playing,
    )


def map_chart(stress: Stress, policy: int = 0, playing: Marked = ()) -> View:
    sweep = stress[policy]
    title = f"{sweep.name} under {' and '.join(axis.name for axis in sweep.plan.axes)}"
    return _chart(
        stress,
        title,
        stress.headline,
        ["map", policy],
        partial(_clips, stress, [sweep], [None], playing),
        playing,
    )


def breaking_table(stress: Stress) -> View:
    return _source(stress).about(f"Breaking points on {_env(stress)}", stress.headline).table("summary")


def cell_table(stress: Stress) -> View:
    return _source(stress).about(f"Scores under variation on {_env(stress)}", stress.headline).table("cells")


def cell_film(stress: Stress, policy: int, cell: Cell, seed: int) -> View:
    headline = f"With {vary_text(cell.vary)}, beside the plain episode from seed {seed}."
    if cell.rollout is stress[policy].nominal:
        headline = f"With nothing varied, from seed {seed}."
    source = _source(stress).amended(interval="").about(f"{cell.rollout.name} on {_env(stress)}", headline)
    return source.film(policy, cell.vary, episode=seed)


def overview(stress: Stress, most_clips: int) -> list[View]:
    """For a report: the map or the curves, and the breaking points."""
    chart = map_chart(stress) if stress[0].grid else curves_chart(stress)
    has_table = not stress[0].grid and any(sweep.points for sweep in stress.sweeps)
    return [replace(chart, clips=chart.clips[:most_clips]), *([breaking_table(stress)] if has_table else [])]


def _env(stress: Stress) -> str | None:
    return stress[0].nominal.env


def _chart(
    stress: Stress, title: str, headline: Any, arguments: Sequence[Any], clips: Any, playing: Marked
) -> View:
    marks = {"marked": playing} if playing else None
    return (
        _source(stress)
        .about(title, headline)
        .chart(*arguments, data=stress.to_frame, clips=clips, marks=marks)
    )


def _clips(
    stress: Stress, sweeps: Sequence[Sweep], names: Sequence[str | None], playing: Marked
) -> list[Clip]:
    """What is playing, then each policy at each breaking point, then at its worst."""
    seeds = dict(playing)
    own = [
        (sweep, cell) for sweep in sweeps for cell in (*sweep.alone, *sweep.grid) if cell.rollout.id in seeds
    ]
    telling = [(sweep, cell) for name in names for sweep in sweeps if (cell := sweep.telling_cell(name))]
    clips: dict[str, Clip] = {}
    for sweep, cell in (*own, *sorted(telling, key=lambda pair: pair[1].verdict != "broken")):
        seed = seeds.get(cell.rollout.id, cell.rollout.seed_of("median"))
        watch = partial(stress.watch, stress.sweeps.index(sweep), cell.vary, episode=seed)
        label = ", ".join(f"{name} {value_text(value)}" for name, value in cell.vary.items())
        label = label if len(sweeps) == 1 else f"{sweep.name}, {label}"
        clips.setdefault(cell.rollout.id, clip(label, watch, [cell.rollout.id, seed]))
    return list(clips.values())[:MOST_CLIPS]


def _source(stress: Stress) -> ViewSource:
    plain = [sweep.nominal for sweep in stress.sweeps]
    changed = stress.request.options.changed()
    judging = stress.scoring.changed() | stress.breaking.changed()

    @cache
    def request() -> Request | None:
        """None where no single call gives these policies again."""
        first, *others = requests_for(plain)
        return None if others or first.options is None else first

    def setup() -> list[str]:
        options = dict(judging)
        if callable(options.get("metric")):
            options["metric"] = Code(
                getattr(options["metric"], "__name__", "metric").strip("<>").replace("lambda", "metric")
            )
        if (found := request()) is not None:
            asked = stress.request.asked or None
            arguments = {"vary": asked, **changed, **options, **(found.options or {})}
            return [f"stress = {call('rollscope.stress', *found.sources, **arguments)}"]
        return [f"stress = {call('rollscope.find_stress', stress.id, **options)}{stress.picked_by}"]

    def command() -> list[str]:
        if (found := request()) is None or callable(judging.get("metric")):
            return []
        given = changed | judging
        negated = {f"no_{name}": True for name, value in given.items() if value is False}
        own = flags(vary=vary_texts(stress.request.asked), **given, **negated)
        return ["rollscope", "stress", *found.sources, *own, *found.flags]

    def provenance() -> Provenance:
        protocol = rollout_protocol(plain, "policy and setting")
        tried = "; ".join(f"{axis.name} {', '.join(map(value_text, axis.values))}" for axis in stress.axes)
        more = {
            "Varied": tried,
            **{label: text for label, text in protocol.more.items() if label != "Computed with"},
        }
        episodes = protocol.episodes + " for each setting" * (len(plain) == 1)
        interval = "Binomial over episodes, 95%" if stress.metric.is_rate else OVER_EPISODES
        return replace(
            protocol, episodes=episodes, interval=interval, more=more, notes=stress.notes, command=command()
        )

    return ViewSource(result=stress, name="stress", setup=setup, provenance=provenance)
