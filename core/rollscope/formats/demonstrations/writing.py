"""Writes a set in any format, all or nothing, and says what that format cannot hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from rollscope.errors import UsageError, missing_extra
from rollscope.formats.demonstrations.babyai_pickles import write_babyai
from rollscope.formats.demonstrations.companion import companion_of, companion_output, write_companion
from rollscope.formats.demonstrations.drex_pickles import write_dataset, write_prebuilt
from rollscope.formats.demonstrations.frame_stacks import write_frame_stacks
from rollscope.formats.demonstrations.irl_trajectories import write_trajectories
from rollscope.formats.demonstrations.lmdb_stores import is_lmdb, store_keys, write_pairs, write_store
from rollscope.formats.demonstrations.minari_datasets import is_minari, write_minari
from rollscope.formats.demonstrations.recording import Demonstrations, ObservationKind, Timing
from rollscope.formats.reward_files.games import game_of
from rollscope.outputs import Output


@dataclass(frozen=True)
class Target:
    title: str
    suffix: str
    holds: tuple[ObservationKind, ...]
    timing: Timing
    write: Callable[[Demonstrations, Path], None]


_IRL = partial(Target, "atari-irl's format", ".pkl", ("frames", "vectors"), "before")
_DREX = partial(Target, "D-REX's format", ".pkl", ("vectors",), "before")
_LMDB = partial(Target, "An LMDB store", ".lmdb", ("frames",), "after")
TARGETS = {
    "babyai": Target("BabyAI's format", ".pkl", ("grids",), "before", write_babyai),
    "drex": _DREX(write_dataset),
    "drex-prebuilt": _DREX(write_prebuilt),
    "atari-irl": _IRL(partial(write_trajectories, one_hot=True)),
    "atari-irl-integer": _IRL(partial(write_trajectories, one_hot=False)),
    "lmdb": _LMDB(write_store),
    "lmdb-pairs": _LMDB(write_pairs),
    "npy": Target("A frame stack", "", ("frames",), "after", write_frame_stacks),
    "minari": Target("Minari's format", "", ("grids", "frames", "vectors", "other"), "both", write_minari),
}
_EXTRAS = {"babyai": ("blosc", "babyai"), "lmdb": ("lmdb", "lmdb"), "minari": ("minari", "minari")}
_KINDS = {
    "grids": "BabyAI views with missions",
    "frames": "84x84x4 Atari frames",
    "vectors": "vectors",
    "other": "images of another shape",
    "none": "no observations",
}


def formats_for(kind: ObservationKind) -> list[str]:
    return [name for name, target in TARGETS.items() if kind in target.holds]


def choose_format(path: Path, kind: ObservationKind, *, asked: str | None, ladder: bool) -> str:
    """The format that was asked for, or the one that the path and the observations imply."""
    suffix = path.suffix.lower()
    by_name = {"trajectories.pkl": "atari-irl", "dataset.pkl": "drex", "prebuilt.pkl": "drex-prebuilt"}
    pickles = {"grids": "babyai", "frames": "atari-irl", "vectors": "drex-prebuilt" if ladder else "drex"}
    by_suffix = {".lmdb": "lmdb", ".npy": "npy", ".pkl": pickles.get(kind, "drex"), "": "minari"}
    name = asked or (kind != "grids" and by_name.get(path.name)) or by_suffix.get(suffix)
    if name not in TARGETS:
        what = f"'{asked}' is not a format" if asked else f"The name {path.name} implies no format"
        raise UsageError(f"{what} that can be written. Choose one of: {', '.join(TARGETS)}.")
    target = TARGETS[name]
    if kind not in target.holds:
        advice = f"Choose {' or '.join(formats_for(kind))}." if formats_for(kind) else "Nothing else can."
        raise UsageError(
            f"{target.title} holds {' or '.join(_KINDS[held] for held in target.holds)}, and cannot hold "
            f"episodes with {_KINDS[kind]}. {advice}"
        )
    if target.suffix == ".pkl" and suffix != ".pkl":
        raise UsageError(f"{target.title} is a pickle, so end the name {path.name} in .pkl.")
    return name


def check_extra(form: str) -> None:
    module, extra = _EXTRAS.get(form, (None, ""))
    if module and find_spec(module) is None:
        raise missing_extra(TARGETS[form].title, extra)


def check_replaceable(path: Path) -> None:
    """A folder is only ever replaced if it is itself a set of demonstrations."""
    if path.is_dir() and any(path.iterdir()):
        stacks = companion_of(path).exists() and all(file.suffix == ".npy" for file in path.iterdir())
        if not (is_lmdb(path) or is_minari(path) or stacks):
            raise UsageError(f"{path} is a folder with other things in it. Choose a new name.")


def write_demonstrations(demos: Demonstrations, output: Output, form: str) -> list[str]:
    """Returns what the format could not hold."""
    path = output.path
    _check(demos, path, form)
    if form == "lmdb-pairs" and demos.store is None:
        store = path.with_name(f"{path.stem}_demos.lmdb")
        if store.exists():
            raise UsageError(f"{store} exists, and the pairs' episodes would go there. Choose a new name.")
        losses = write_demonstrations(replace(demos, pairs=()), output.beside(store), "lmdb")
        write_demonstrations(replace(_as_stored(demos, "lmdb"), store=store), output, form)
        return [*losses, f"A pair set holds no frames, so the episodes went to {store.name}."]
    changes = [] if form == "lmdb-pairs" else list(_changes(demos, form))
    stored = replace(_as_stored(demos, form), notes=(*demos.notes, *changes))
    with output.writing(folder=True) as draft:
        TARGETS[form].write(demos, draft)
    if form == "lmdb-pairs":
        companion_output(output).remove_if_ours()
        return []
    write_companion(stored, output, with_returns=form in ("babyai", "npy"))
    return [*changes, *_omissions(demos, form, companion_of(path).name)]


def _check(demos: Demonstrations, path: Path, form: str) -> None:
    check_replaceable(path)
    if path.suffix.lower() == ".npy" and len(demos.episodes) > 1:
        raise UsageError(
            f"A .npy file holds one episode, not {len(demos.episodes):,}. Name a folder, with the format npy."
        )
    if form == "drex-prebuilt" and any(episode.noise is None for episode in demos.episodes):
        raise UsageError("prebuilt.pkl groups episodes by noise level, and these have none. Choose drex.")
    if form == "lmdb-pairs" and not demos.pairs:
        raise UsageError("These episodes come with no pairs. Say how many to draw, with convert's --pairs.")
    if form == "lmdb-pairs" and path == demos.store:
        raise UsageError(f"{path} holds the episodes that the pairs refer to. Choose a new name.")


def _as_stored(demos: Demonstrations, form: str) -> Demonstrations:
    """The facts of the set, and the order of its episodes, as they will be read back."""
    if form in ("babyai", "npy") and demos.rewards == "true":
        paid_last = all(one.rewards is not None and not one.rewards[:-1].any() for one in demos.episodes)
        demos = demos if paid_last else replace(demos, rewards="returns")
    if form == "npy":
        episodes = tuple(replace(one, actions=np.zeros(one.length)) for one in demos.episodes)
        return replace(demos, episodes=episodes, has_actions=False)
    if form == "lmdb":
        named = (replace(one, name=key) for one, key in zip(demos.episodes, store_keys(demos), strict=True))
        return replace(demos, episodes=tuple(named), masked=demos.masked or game_of(demos.env) is not None)
    if form == "drex-prebuilt":
        return replace(demos, episodes=tuple(one for level in demos.by_noise() for one in level.episodes))
    return replace(demos, rewards="clipped") if _clips(demos, form) else demos


def _clips(demos: Demonstrations, form: str) -> bool:
    return form.startswith("atari-irl") and demos.kind == "frames" and demos.rewards in ("true", "returns")


def _changes(demos: Demonstrations, form: str) -> Iterator[str]:
    """What differs in the data from now on. These stay with the set as notes."""
    timing = TARGETS[form].timing
    if demos.timing == "after" and timing != "after":
        yield "The observation before the first action was not recorded; the next one stands in for it."
    if demos.timing == "before" and timing != "before":
        yield "The observation after the last action was not recorded; the one before stands in for it."
    if _clips(demos, form):
        yield "Rewards were clipped to their sign, as atari-irl stores them, so returns are not game scores."
    if form == "lmdb" and not demos.masked:
        game = game_of(demos.env)
        yield (
            f"The rows that show {game}'s score were zeroed, as an LMDB store holds masked frames."
            if game
            else "The frames are not masked, unlike those of other LMDB stores: no mask is known for the env."
        )


def _omissions(demos: Demonstrations, form: str, companion: str) -> Iterator[str]:
    title, timing = TARGETS[form].title, TARGETS[form].timing
    if timing != "both" and demos.timing != timing:
        yield f"{title} cannot hold each episode's {'final' if timing == 'before' else 'first'} observation."
    if form == "npy" and demos.has_actions:
        yield f"{title} cannot hold actions."
    elif form != "npy" and not demos.has_actions:
        yield "There are no actions, so zeros were written in their place."
    if form in ("babyai", "npy"):
        if demos.rewards != "absent":
            yield f"{title} cannot hold rewards. Each return is kept in {companion}, for Rollscope."
    elif demos.rewards == "absent":
        yield "There are no rewards, so NaN was written in their place."
    if demos.masked and form.startswith("atari-irl"):
        yield "The frames stay masked, though atari-irl's own are not."
    if demos.rewards == "clipped" and not form.startswith("atari-irl"):
        yield "The rewards stay clipped to their sign; the game's own cannot be recovered."
    if demos.pairs:
        yield f"{title} cannot hold the {len(demos.pairs):,} preference pairs."
    if form != "drex-prebuilt" and len({episode.noise for episode in demos.episodes}) > 1:
        yield f"{title} cannot hold noise levels. They are kept in {companion}, for Rollscope."
    if form == "minari" and not all(one.terminated or one.truncated for one in demos.episodes):
        yield "How the episodes ended is unknown, so they are marked as truncated."
