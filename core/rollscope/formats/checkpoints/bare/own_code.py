"""What the class of a network, in the code beside its weights, says of their reading."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from rollscope.formats.checkpoints.bare.forward_pass import UNKNOWN, ForwardPass, Steps
from rollscope.formats.checkpoints.source_files import SourceFile, sources_around
from rollscope.formats.keras_weights import KERAS_SUFFIXES
from rollscope.policies.layers import ACTIVATIONS, Network, Shapes
from rollscope.policies.reading import Reading, word_or_number

_CRITIC = re.compile(r"(?i)(?!.*(actor|policy)).*(critic|value)")
_Q_NETWORK = re.compile(r"(?i:dqn|q_?net)|Q(?![a-z])")
_ACTOR = re.compile(r"(?i)(?!.*critic).*(actor|policy)")
_BOUND = (
    r"(?i:(max|high)_?act|act\w*_(max|high|bound|scale|limit|range|space\.high)"
    r"|\b(a_(max|bound)|upper_bound))"
)
_MAY_SCALE = re.compile(
    rf"{_BOUND}|(?i:scale|bound|limit)|\.high|(?<!\*)\*=? ?2\b|\b2(\.0?)? ?\*(?!\*)|\bact\w* ?\*=? ?[\d.]"
)
_KERAS_ACTIVATION = re.compile(r"""(?:activation ?= ?|Activation\(|(?=\b\w*[ERe]LU\())["']?(?:\w+\.)*(\w+)""")
_KERAS_SQUASH = re.compile(r"""Dense\(\s*(units ?= ?)?(\d|[\w.]*act[\w.]*),\s*activation ?= ?["']tanh""")
_CHANGES_THE_ENV = re.compile(
    r"Wrapper\b|wrappers\.(?!Record|Monitor)|class \w+\([\w.]*Env\)|is_slippery|enable_wind|"
    r"(?i:(norm\w*|scale|preprocess\w*)_?(obs|state)|(obs|state)\w*_?(norm|scale|rms))"
)


@dataclass(frozen=True, kw_only=True)
class OwnCode:
    source: str = ""
    reading: Reading = field(default_factory=Reading)
    problem: str | None = None
    """What it does that no reading covers."""
    is_plain: bool = False
    """Nothing in the code around it may change the env or its observations."""


def read_own_code(path: Path, network: Network, shapes: Shapes) -> OwnCode:
    """From the nearest classes whose parts have the state dict's names. What they differ on stays open."""
    if path.suffix in KERAS_SUFFIXES:
        return _keras_code(path)
    classes, files = _nearest_classes(path, shapes, _CRITIC)
    everyone = []
    with suppress(RecursionError):
        everyone = [_described(forward.routes, network, file, files) for _, file, forward in classes]
    if not everyone:
        return OwnCode()
    actors = [one for one, (name, *_) in zip(everyone, classes, strict=True) if not _Q_NETWORK.search(name)]
    parts = _shared(actors, ("squash", "action_scale")) | _shared(
        everyone, ("activation", "norm_order", "outputs")
    )
    return replace(
        everyone[0],
        reading=Reading(**parts),
        problem=everyone[0].problem if all(one.problem for one in everyone) else None,
        is_plain=all(one.is_plain for one in everyone)
        and not any(_CHANGES_THE_ENV.search(file.text) for file in files),
    )


def without_idle(path: Path, shapes: Shapes) -> Shapes:
    """Without the layers that have no part in its class's actions, where their names do not show that."""
    idle: set[str] = set()
    with suppress(RecursionError):
        each = [forward.idle for _, _, forward in _nearest_classes(path, shapes, _CRITIC)[0]]
        idle = set.intersection(*each) if each else idle
    return {name: shape for name, shape in shapes.items() if name.rpartition(".")[0] not in idle}


def critic_activations(path: Path, shapes: Shapes, chain: Sequence[str]) -> set[str]:
    """Those between its layers, in the classes that fit it. One after its last layer counts as `UNKNOWN`."""
    classes, marks = _nearest_classes(path, shapes, _ACTOR)[0], [f"@{name}" for name in chain]
    found: set[str] = set()
    with suppress(RecursionError):
        for _, _, forward in [one for one in classes if _CRITIC.match(one[0])] or classes:
            for route in (one for one in forward.routes if set(marks) <= set(one)):
                first, last = route.index(marks[0]), route.index(marks[-1])
                found |= {step.lstrip("~") for step in route[first:last] if step[0] not in "@?"}
                found |= {UNKNOWN for step in route[last + 1 : last + 2] if step in ACTIVATIONS}
    return found


def _keras_code(path: Path) -> OwnCode:
    """Its layers' names are not in the code, so every dense model there has to use one activation."""
    files = next((own for own in sources_around(path) if any("Dense(" in one.text for one in own)), [])
    models = [one for one in files if "Dense(" in one.text]
    text, squashes = _KERAS_SQUASH.subn("", "\n".join(one.text for one in models))
    named = {name.lower() for name in _KERAS_ACTIVATION.findall(text)} - {"linear", "softmax", "none"}
    if named not in ({"relu"}, {"tanh"}):
        return OwnCode()
    reading = Reading(activation=named.pop())
    if squashes:
        is_stretched = re.search(rf"(?<!\*)\* ?[\w.]*{_BOUND}", text)
        reading = replace(reading, squash="tanh", action_scale="bounds" if is_stretched else None)
    elif not any(re.search(r"(?i)tanh|sigmoid|squash", one.text) for one in files):
        reading = replace(reading, squash="linear")
    is_plain = not any(_CHANGES_THE_ENV.search(one.text) for one in files)
    return OwnCode(source=models[0].name, reading=reading, is_plain=is_plain)


def _nearest_classes(
    path: Path, shapes: Shapes, left_out: re.Pattern[str]
) -> tuple[list[tuple[str, SourceFile, ForwardPass]], list[SourceFile]]:
    """Each with its name and its file; and all the code of their folder."""
    weighted = {name.removesuffix(".weight"): one for name, one in shapes.items() if name.endswith(".weight")}
    for files in sources_around(path) if weighted else ():
        found = [
            (definition.name, file, forward)
            for file in files
            if f"self.{next(iter(weighted)).partition('.')[0]}" in file.text
            for definition in file.classes
            if not left_out.match(definition.name)
            and (forward := ForwardPass(definition, weighted)).has_these_parts
        ]
        if found:
            return found, files
    return [], []


def _shared(classes: Sequence[OwnCode], parts: Collection[str]) -> dict[str, Any]:
    said = {part: {getattr(one.reading, part) for one in classes} for part in parts}
    return {part: values.pop() for part, values in said.items() if len(values) == 1}


def _described(
    routes: Sequence[Steps], network: Network, file: SourceFile, files: list[SourceFile]
) -> OwnCode:
    marks = [f"@{layer.weight.removesuffix('.weight')}" for layer in network.to_actions]
    whole = [route for route in routes if set(marks) <= set(route)]
    ways = {route[: route.index(marks[-1])] for route in whole}
    if len({way[way.index(marks[0]) :] if marks[0] in way else () for way in ways}) != 1:
        return OwnCode(source=file.name)
    route = min(whole, key=len)
    places = [route.index(mark) for mark in marks]
    before, gaps = route[: places[0]], [route[start + 1 : end] for start, end in pairwise(places)]
    if places != sorted(places):
        return OwnCode(
            source=file.name, problem="applies its layers in another order than their names suggest"
        )
    # `x / 255` and a saved scaler are a reading's business.
    inputs = [step for step in before if step[0] in "!*" and not re.search(r"255|mean|std|var", step)]
    if odd := inputs + [step for gap in gaps for step in gap if step[0] in "!*"]:
        return OwnCode(
            source=file.name, problem=f"computes {odd[0].lstrip('!').replace('*', 'x * ', odd[0][0] == '*')}"
        )
    reading = _head([one[one.index(marks[-1]) + 1 :] for one in whole], file, files)
    hidden = [gap for gap, layer in zip(gaps, network.to_actions, strict=False) if not layer.slope]
    if hidden and not any(UNKNOWN in gap for gap in hidden):
        between = [{step.lstrip("~") for step in gap if step[0] != "@"} for gap in hidden]
        names = {name for gap in between for name in gap or ["nothing"]}
        if len(names) > 1 or not names <= set(ACTIVATIONS):
            return OwnCode(source=file.name, problem=f"has {' and '.join(sorted(names))} between its layers")
        orders = {"before" if gap[0][0] == "@" else "after" for gap in hidden if "@" in "".join(gap)}
        order = orders.pop() if len(orders) == 1 else None
        reading = replace(reading, activation=names.pop(), norm_order=order)
    return OwnCode(source=file.name, reading=reading, is_plain=not before)


def _head(endings: Sequence[Steps], file: SourceFile, files: Sequence[SourceFile]) -> Reading:
    """The agent around a network may squash or scale too, so the rest of the code has to leave no doubt."""
    if ("softmax",) in endings:
        return Reading(outputs="logits")
    unless_scaled = None if any(_MAY_SCALE.search(one.text) for one in files) else "unscaled"
    if squashed := [one[one.index("tanh") + 1 :] for one in endings if "tanh" in one]:
        factor = next((one[0][1:] for one in squashed if one and one[0][0] == "*"), "")
        if re.search(_BOUND, factor):
            return Reading(squash="tanh", action_scale="bounds")
        is_number = isinstance(number := word_or_number(factor), float) and 0 < number < 1e6
        return Reading(squash="tanh", action_scale=number if is_number else None if factor else unless_scaled)
    if any(step in ACTIVATIONS for one in endings for step in one):
        return Reading()
    # A call on a layer's output is a hidden activation.
    squashes = [
        bool(re.search(r"tanh\((?!self\.)|Tanh(Transform|Normal)|Squashed", one.text))
        for one in (file, *files)
    ]
    if squashes[0] or not any(squashes):
        is_known = squashes[0] or not any(step[0] in "~?*!" for one in endings[:1] for step in one)
        return (
            Reading(squash="tanh" if squashes[0] else "linear", action_scale=unless_scaled)
            if is_known
            else Reading()
        )
    return Reading()
