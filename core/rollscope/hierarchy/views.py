"""Views of composed levels."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from rollscope.hierarchy.options import Camera, Metric
from rollscope.hierarchy.results import Pair, Sweep
from rollscope.rollouts.protocols import distinct_files, either, episode_protocol
from rollscope.views.source import Code, ViewSource, call, clip, flags
from rollscope.views.view import MOST_CLIPS, Clip, HashedFile, Provenance, View
from rollscope.wording import number_text
from rollscope.workspace.home import open_workspace

_MAZE_FILE = "maze.txt"
_FAULT_TITLES = {"tracking": "Whose fault: {}", "settings": "Settings of {}", "subgoals": "Subgoals of {}"}


def overview(sweep: Sweep) -> list[View]:
    """The matrix or the methods, and for a matrix the film of the cell that it leads with."""
    featured = sweep.featured()
    scored = sweep.cells[featured].scored
    if sweep.compares_methods or not scored or not scored[0].can_film:
        return [scores_chart(sweep)]
    return [scores_chart(sweep), pair_film(sweep, featured, scored[0], scored[0].scores.seeds[0])]


def verdict(sweep: Sweep, cell: int) -> View:
    return _source(sweep).about(_title(sweep)).verdict(cell)


def scores_chart(sweep: Sweep, metric: Metric | None = None, cell: int | None = None) -> View:
    """It leads with `cell`, which a page frames. Every cell plays its first pair, from the same start."""
    first = sweep.featured() if cell is None else cell
    source = _source(sweep).about(_title(sweep), partial(sweep.headline, first))
    marks = None if cell is None else {"marked": cell}
    return source.chart(
        metric or sweep.metric, data=sweep.to_frame, clips=partial(_cell_clips, sweep, first), marks=marks
    )


def pair_film(
    sweep: Sweep, cell: int, pair: Pair, seed: int, camera: Camera = "top", *, ideal: bool = False
) -> View:
    scores = pair.ideal_scores if ideal else pair.scores
    outcomes = {True: "a success", False: "a failure", None: "not scored"}
    outcome = outcomes[dict(zip(scores.seeds, scores.outcomes, strict=True)).get(seed)]
    name = f"{pair.high} over an ideal low level" if ideal else pair.name
    rate = f"{scores.success_rate or 0:.0%} of {len(scores.seeds):,} episodes"
    sentence = f"Seed {seed}, {outcome}. It succeeds in {rate}."
    if not scores.successes:
        sentence = (
            f"Seed {seed}. It returns {number_text(scores.mean_return)} over {len(scores.seeds):,} episodes."
        )
    source = _pair_source(sweep, cell, pair).about(name, sentence)
    return source.film(seed, camera=None if camera == "top" else camera, ideal=ideal or None)


def fault(sweep: Sweep, cell: int, pair: Pair, view: Literal["tracking", "settings", "subgoals"]) -> View:
    source = _pair_source(sweep, cell, pair)
    if view == "subgoals":
        sentence = "Where the high level would send the body from each point, for the target in green."
        return source.about(_FAULT_TITLES[view].format(pair.high), sentence).chart()
    return source.about(_FAULT_TITLES[view].format(pair.name), pair.headline).table(view)


def _title(sweep: Sweep) -> str:
    if not sweep.compares_methods:
        return "Every low level under every high level"
    return "Ways to put the {body} on {task}".format_map(sweep.arguments)


def _cell_clips(sweep: Sweep, first: int) -> list[Clip]:
    cells = {place: sweep.cells[place] for place in (first, *range(len(sweep.cells)))}
    return [
        clip(one.label or f"{one.low} + {one.high}", partial(pair.watch, pair.scores.seeds[0]), [place])
        for place, one in cells.items()
        for pair in one.scored[:1]
        if pair.can_film
    ][:MOST_CLIPS]


def _source(sweep: Sweep) -> ViewSource:
    protocol = partial(_protocol, sweep, [pair for cell in sweep.cells for pair in cell.pairs])
    source = ViewSource(result=sweep, name="sweep", setup=partial(_setup, sweep), provenance=protocol)
    return source.amended(interval="brackets give the lowest and the highest pair of runs")


def _pair_source(sweep: Sweep, cell: int, pair: Pair) -> ViewSource:
    place = next(place for place, one in enumerate(sweep.cells[cell].pairs) if one is pair)
    return ViewSource(
        result=pair,
        name="pair",
        setup=lambda: [*_setup(sweep), f"pair = sweep.cells[{cell}].pairs[{place}]"],
        provenance=partial(_protocol, sweep, [pair]),
    )


def _setup(sweep: Sweep) -> list[str]:
    arguments = {
        **{name: _as_code(value) for name, value in sweep.arguments.items()},
        "episodes": sweep.episodes,
        "seed": sweep.seed,
    }
    levels = [arguments.pop(name) for name in ("low", "high", "folders") if name in arguments]
    function = "rollscope.compare_transfer" if "body" in arguments else "rollscope.compose"
    opening = call(function, *(paths[0] if len(paths) == 1 else paths for paths in levels), **arguments)
    return [f"sweep = {opening}"]


def _as_code(value: Any) -> Any:
    """A function that was given as an object is written by its name."""
    if isinstance(value, list):
        return list(map(_as_code, value))
    return Code(value["python"]) if isinstance(value, dict) and value.keys() == {"python"} else value


def _protocol(sweep: Sweep, pairs: Sequence[Pair]) -> Provenance:
    played = [(pair, open_workspace().rollouts.get(pair.rollout)) for pair in pairs if pair.rollout]
    files = [
        HashedFile(name=_file_name(pair, role), sha256=file.sha256)
        for pair, record in played
        for role, file in (record.spec.policy.files.items() if record.spec else ())
    ]
    protocol = episode_protocol(((record, pair.scores.seeds) for pair, record in played), each="pair")
    steps = either(str(pair.k) for pair in pairs if pair.k)
    more = {"Steps per subgoal": steps, _MAZE_FILE: sweep.arguments.get("task_options", {}).get("layout")}
    remarks = (note for pair in pairs for note in (pair.error, *pair.notes))
    return replace(
        protocol,
        files=distinct_files(files),
        more={**protocol.more, **{label: text for label, text in more.items() if text}},
        notes=list(dict.fromkeys(filter(None, remarks))),
        command=_command(sweep),
    )


def _file_name(pair: Pair, role: str) -> str:
    """A pair's roles are `low/weights` and the like; a flat policy's have no level."""
    level, _, part = role.rpartition("/")
    name = {"low": pair.low or pair.high, "high": pair.high, "": pair.high}.get(level, f"{pair.low}: {level}")
    return name if part == "weights" else f"{name}: {part}"


def _command(sweep: Sweep) -> list[str]:
    """Empty where the task has options that no flag sets, or a level is a Python object."""
    given: dict[str, Any] = dict(sweep.arguments)
    task_options = dict(given.pop("task_options", {}))
    goals = {True: "sampled", False: "fixed", None: None}[task_options.pop("sample_goals", None)]
    maze = task_options.pop("layout", None) and _MAZE_FILE
    if task_options or _as_code(list(given.values())) != list(given.values()):
        return []
    if "env_kwargs" in given:
        given["env_kwargs"] = json.dumps(given["env_kwargs"])
    paths = given.pop("folders", [])
    for role in ("low", "high"):
        paths = [*paths, *([f"--{role}", *named] if (named := given.pop(role, None)) else [])]
    renamed = {"body": "transfer", "pairing": "pair", "imports": "import_"}
    options = {renamed.get(name, name): value for name, value in given.items()}
    run = flags(**options, goals=goals, maze=maze, episodes=sweep.episodes, seed=sweep.seed)
    return ["rollscope", "compose", *paths, *run]
