"""How a reward was opened and audited, as Python, as a command and as a protocol."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from rollscope.episode import FRAME_SHAPE
from rollscope.files import short_path
from rollscope.formats.reward_files.params import ensemble_members
from rollscope.rewards.audit import Audit
from rollscope.rewards.model import Reward
from rollscope.rewards.results.audit import RewardAudit
from rollscope.rewards.spec import RewardSpec
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.protocols import OVER_EPISODES, distinct_files, either, hashed, rollout_protocol
from rollscope.rollouts.requests import assignments, requests_for
from rollscope.rollouts.results import Rollout
from rollscope.views.snippets import Code, call, flags, literal
from rollscope.views.source import ViewSource
from rollscope.views.view import HashedFile, Provenance

_INTERVALS = {
    "correlations": "Fisher's z, with each policy's episodes as a cluster, 95%",
    "gaming": OVER_EPISODES,
    "episodes": "",
}
_AUDIT_FLAGS = {"episodes", "seed", "env", "epsilon", "max_steps", "imports", "mode"}


def audit_subject(
    audit: RewardAudit,
    shows: Literal["correlations", "gaming", "episodes"] = "correlations",
    rivals: Sequence[Reward] = (),
) -> ViewSource:
    inner = audit._audit
    files, rollouts = _sources(inner)
    shown_files, shown_rollouts = _sources(inner, only_demonstrations=True)
    reward = reward_argument(inner.reward)
    opening = call(
        "rollscope.audit_reward",
        Code(reward.name),
        *files,
        *([Code("rollouts")] if rollouts else []),
        truth=None if inner.truth == "score" else inner.truth,
        demonstrations=[*shown_files, *([Code("shown")] if shown_rollouts else [])] or None,
    )
    setup = [
        *reward.setup,
        *assignments("rollouts", requests_for(rollouts)),
        *assignments("shown", requests_for(shown_rollouts)),
        f"audit = {opening}",
    ]
    played = rollout_protocol(rollouts)
    command, by_id = _command(inner)
    more = {
        **played.more,
        "Reward": reward_text(inner.reward),
        "True reward": "clipped to its sign" * (inner.truth == "clipped"),
        "Command": "It names rollouts by their ids in the workspace that made them." * by_id,
    }
    provenance = replace(
        played,
        files=distinct_files(
            [
                *(file for one in (inner.reward, *rivals) for file in reward_files(one)),
                *(file for path in files for file in hashed(path.name, path)),
                *played.files,
            ]
        ),
        env=played.env or either(one.episodes.env.id for one in inner.sets if one.episodes.env),
        episodes=f"{len(inner.episodes):,} in all" + f", {played.episodes}" * (len(rollouts) > 1),
        interval=_INTERVALS[shows],
        more={label: text for label, text in more.items() if text},
        notes=audit.shown_notes(),
        command=command,
    )
    return ViewSource(result=audit, name="audit", setup=setup, provenance=provenance)


def reward_argument(reward: Reward, stands_for: object = None) -> ViewSource:
    """A reward as a snippet's argument: its path, or what opens it with its options.

    Args:
        stands_for: what is really passed, where that is at hand and gives the same, such as its audit.
    """
    spec, setup = reward.spec, []
    options = (
        _opening_options(spec)
        if spec
        else {"transform": reward.transform}
        if reward.transform != "raw"
        else {}
    )
    if spec is None:
        # A function that was handed over in Python is there under its own name.
        source = reward.name if reward.name.isidentifier() else "my_reward"
    elif _is_function(spec):
        setup, source = [f"import {spec.source.partition(':')[0]}"], spec.source.replace(":", ".")
    else:
        source = literal(Path(spec.source))
    name = call("rollscope.load_reward", Code(source), **options) if options else source
    return ViewSource(result=stands_for or reward, name=name, setup=setup, provenance=Provenance())


def reward_files(reward: Reward) -> list[HashedFile]:
    if reward.spec is None or _is_function(reward.spec):
        return []
    path = Path(reward.spec.source)
    members = (
        {f"{reward.name}, net {file.parent.name}": file for file in ensemble_members(path)}
        if path.is_dir()
        else {reward.name: path}
    )
    chain = {f"{reward.name}: chain": Path(reward.spec.chain)} if reward.spec.chain else {}
    return [file for name, place in (members | chain).items() for file in hashed(name, place)]


def reward_text(reward: Reward) -> str:
    estimator = "MAP" if reward.spec and reward.spec.estimator == "map" else "mean"
    kind = {
        "posterior": f"a posterior's {estimator}",
        "ensemble": "an ensemble's mean",
        "dropout": "a dropout net",
    }
    return ", ".join(filter(None, [reward.name, kind.get(str(reward.uncertainty)), reward.transform]))


def _is_function(spec: RewardSpec) -> bool:
    """A file's path was made absolute when it was opened."""
    return not Path(spec.source).is_absolute()


def _opening_options(spec: RewardSpec) -> dict[str, Any]:
    usual = asdict(RewardSpec(source=spec.source))
    options = {name: value for name, value in asdict(spec).items() if value != usual[name]}
    return options | ({"chain": short_path(spec.chain)} if spec.chain else {})


def _sources(audit: Audit, *, only_demonstrations: bool = False) -> tuple[list[Path], list[Rollout]]:
    named = dict.fromkeys(one.episodes.source for one in audit.sets)
    kept = [source for source in named if not only_demonstrations or source in audit.demonstration_sources]
    files = [Path(source) for source in kept if Path(source).is_absolute()]
    return files, [find_rollout(source) for source in kept if not Path(source).is_absolute()]


def _command(audit: Audit) -> tuple[list[str], bool]:
    """The words, and whether they name rollouts by id because no flags describe them all."""
    if (spec := audit.reward.spec) is None:
        return [], False
    files, rollouts = _sources(audit)
    shown_files, shown_rollouts = _sources(audit, only_demonstrations=True)
    options, requests = _opening_options(spec), requests_for(rollouts)
    run = dict(requests[0].options or {}) if len(requests) == 1 else {}
    usual_mode = "sample" if audit.sets[-1].episodes.observation_shape == FRAME_SHAPE else "greedy"
    by_flags = (
        bool(run)
        and run.keys() <= _AUDIT_FLAGS
        and run.pop("mode", usual_mode) == usual_mode
        and options.get("env", run.get("env")) == run.get("env")
        and not any(one.policy in BASELINES for one in shown_rollouts)
    )
    sources = requests[0].sources if by_flags else [one.id for one in rollouts]
    shown = [*map(short_path, shown_files), *(one.policy if by_flags else one.id for one in shown_rollouts)]
    options = (run if by_flags else {}) | options
    imports = options.pop("imports", []) or ([spec.source.partition(":")[0]] if _is_function(spec) else [])
    words = [
        *("rollscope", "audit", spec.source if _is_function(spec) else short_path(spec.source)),
        *map(short_path, files),
        *sources,
        *flags(**options, truth=None if audit.truth == "score" else audit.truth, import_=imports),
        *(["--demonstrations", *shown] if shown else []),
    ]
    return words, bool(rollouts) and not by_flags
