"""`rollscope failures` and `branch`: how a policy fails, and whether an episode could have been saved."""

import argparse
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollscope.cli.options import Commands, add_command, add_options, read_options
from rollscope.cli.output import emit, table_text, warn
from rollscope.errors import RollscopeError
from rollscope.failures.options import BranchOptions, FailureOptions
from rollscope.progress import terminal_bar
from rollscope.rollout_options import ComputeOptions, Overrides, RolloutOptions
from rollscope.wording import number_text

if TYPE_CHECKING:
    from rollscope.failures.results import Branches, Failures, Prediction
    from rollscope.stats.intervals import Estimate

_SOURCE = "one checkpoint, noop or random, or the id of a rollout"


def add_failures(commands: Commands) -> None:
    summary = "group a policy's episodes by how they end, and find the starts that predict failure"
    parser = add_command(commands, "failures", summary, _failures, writes=True)
    parser.add_argument("source", metavar="POLICY", help=_SOURCE)
    add_options(parser, RolloutOptions)
    _add_shared(parser, "a typical failure beside a good episode")


def add_branch(commands: Commands) -> None:
    summary = "hand an episode over at some step, and count the tries that save it"
    parser = add_command(commands, "branch", summary, _branch, writes=True)
    parser.add_argument("source", metavar="POLICY", help=_SOURCE)
    parser.add_argument("--to", metavar="POLICY", help="who takes over (default: the same policy)")
    add_options(parser, BranchOptions)
    _add_shared(parser, "the episode beside a try")


def _add_shared(parser: argparse.ArgumentParser, film: str) -> None:
    for kind in (FailureOptions, Overrides, ComputeOptions):
        add_options(parser, kind)
    parser.add_argument("--video", type=Path, metavar="FILE", help=f"a .gif or .mp4 of {film}")


def _shared(arguments: argparse.Namespace) -> dict[str, Any]:
    from rollscope.views.inline import check_film_name

    if arguments.video is not None:
        check_film_name(arguments.video, arguments.overwrite)
    kinds = {"failure": FailureOptions, "overrides": Overrides, "compute": ComputeOptions}
    return {name: read_options(arguments, kind) for name, kind in kinds.items()}


def _failures(arguments: argparse.Namespace) -> int:
    from rollscope.failures.api import find_failures
    from rollscope.failures.results import share_text
    from rollscope.views.source import flags

    options = read_options(arguments, RolloutOptions)
    with terminal_bar("episodes") as progress:
        found = find_failures(arguments.source, options=options, progress=progress, **_shared(arguments))
    rollout, groups, rows = found.rollout, [], []
    for group in found.groups:
        parting = found.parting(group.typical)
        groups.append(
            {"name": group.name, "failed": group.failed, "count": len(group.seeds), **_share(group.share)}
            | {"mean_return": group.mean_return, "typical_seed": group.typical, "parting_step": parting}
            | {"seeds": group.seeds, "starts": _starts(group.starts)}
        )
        size = (len(group.seeds), group.name, share_text(group.share), number_text(group.mean_return))
        rows.append((*size, group.typical, parting))
    document = {
        "id": rollout.id,
        "policy": rollout.policy,
        "env": rollout.env,
        "episodes": found.share.n,
        "failed": sum(len(group.seeds) for group in found.failing),
        **_share(found.share),
        "starts": _starts(found.starts),
        "groups": groups,
        "fresh_episodes": len(found.fresh.seeds) if found.fresh else 0,
        "error": rollout.error or (found.fresh and found.fresh.error),
    }
    columns = [
        "episodes",
        "that",
        "share (95% interval)",
        "mean return",
        "typical seed",
        "goes wrong at step",
    ]
    parts = [table_text(columns, rows), "\n".join(found.start_lines())]
    if found.failing:
        same = flags(episode=found.typical, **found.options.changed(), import_=list(arguments.imports))
        parts.append(f"Could it have been saved? rollscope branch {rollout.id} {shlex.join(same)}")
    return _report(arguments, found, document, parts)


def _branch(arguments: argparse.Namespace) -> int:
    from rollscope.failures.api import branch
    from rollscope.failures.results import share_text

    options = read_options(arguments, BranchOptions)
    with terminal_bar("episodes") as progress:
        found = branch(
            arguments.source, arguments.to, options=options, progress=progress, **_shared(arguments)
        )
    original, rows = found.failures.rollout, []
    document = {
        "id": original.id,
        "seed": found.seed,
        "failed": found.failed,
        "return": original.by_seed("return")[found.seed],
        "parting_step": found.failures.parting(found.seed),
        "to": found.rollouts[0].policy,
        "branches": [
            {"id": one.rollout.id, "step": one.step, "tries": one.tries, "saved": one.saved}
            | {"low": one.share and one.share.low, "high": one.share and one.share.high}
            | {"returns": one.returns, "lengths": one.rollout.lengths[: one.tries]}
            | {"endings": [ending.said_of(1) for ending in one.endings]}
            for one in found.hand_overs
        ],
        "error": " ".join(found.errors) or None,
    }
    for one in found.hand_overs:
        mean = number_text(sum(one.returns) / one.tries)
        rows.append((one.step, f"{one.saved} of {one.tries}", one.share and share_text(one.share), mean))
    table = table_text(["step", "end well", "share (95% interval)", "mean return"], rows) if rows else ""
    return _report(arguments, found, document, [table])


def _report(
    arguments: argparse.Namespace, found: "Failures | Branches", document: dict[str, Any], parts: list[str]
) -> int:
    from rollscope.failures.results import Failures

    video = None
    if arguments.video is not None:
        try:
            player = found.watch(beside_good=True) if isinstance(found, Failures) else found.watch()
            video = player.save(arguments.video, overwrite=arguments.overwrite)
        except RollscopeError as error:
            warn(f"rollscope: no video, but the numbers stand. {error}")
    text = [found.headline(), *parts, "\n".join(found.notes), f"Wrote {video}" if video else ""]
    document = {"headline": found.headline(), **document, "notes": found.notes, "video": video}
    emit(arguments, document, "\n\n".join(filter(None, text)))
    return int(bool(document["error"]) or (video is None) != (arguments.video is None))


def _share(share: "Estimate") -> dict[str, float | None]:
    return {"share": share.value, "low": share.low, "high": share.high}


def _starts(starts: "Prediction | None") -> dict[str, Any] | None:
    if starts is None:
        return None
    return {
        "pattern": starts.pattern,
        "rule": starts.rule,
        "conditions": list(map(asdict, starts.conditions if starts.rule else ())),
        "fresh": starts.fresh and asdict(starts.fresh),
        "sentence": starts.sentence,
    }
