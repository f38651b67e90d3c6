"""Views of audits, bounds, distances and fits, each with the Python and the command that make it again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from plotly.graph_objects import Figure

from rollscope.episode import FRAME_SHAPE
from rollscope.files import short_path
from rollscope.formats.reward_files.params import ensemble_members
from rollscope.rewards.auditing.audit import Audit
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import BoundOptions, Colouring, RewardOptions, RewardSpec
from rollscope.rewards.results import Bounds, OpenedReward, RewardAudit, RewardDistances
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.protocols import (
    OVER_EPISODES,
    assignments,
    distinct_files,
    either,
    hashed,
    requests_for,
    rollout_protocol,
)
from rollscope.rollouts.results import Rollout
from rollscope.specs import Json
from rollscope.views.source import Code, ViewSource, call, clip, flags, literal
from rollscope.views.view import MOST_CLIPS, Clip, HashedFile, Later, Provenance, View

Verdict = Literal["agreement", "length", "gaming", "pairs", "highest", "lowest"]
_TITLES = {
    "agreement": "{} against the true reward",
    "length": "{} against episode length",
    "gaming": "Is {} gamed?",
    "pairs": "Where {} is most wrong",
    "highest": "What {} pays most for",
    "lowest": "What {} pays least for",
}


def overview(audit: RewardAudit) -> list[View]:
    """Predicted against true return; and length as its rival, where that may be all there is to it."""
    return [agreement_chart(audit), *([length_chart(audit)] if audit.details.length_warning else [])]


def verdict(audit: RewardAudit, view: Verdict, rank: int = 0) -> View:
    return _audit_source(audit).about(_title(audit, view)).verdict(view, rank=rank or None)


def agreement_chart(audit: RewardAudit, colour_by: Colouring = "group", playing: Sequence[int] = ()) -> View:
    source = _audit_source(audit).about(_title(audit, "agreement"), audit.headline)
    colouring = None if colour_by == "group" else colour_by
    clips, marks = partial(_episode_clips, audit, playing), {"marked": playing} if playing else None
    return source.chart(colour_by=colouring, data=audit.to_frame, clips=clips, marks=marks)


def length_chart(audit: RewardAudit, playing: Sequence[int] = ()) -> View:
    source = _audit_source(audit).about(_title(audit, "length"), partial(audit.headline, "length"))
    clips, marks = partial(_episode_clips, audit, playing), {"marked": playing} if playing else None
    return source.chart("length", data=audit.to_frame, clips=clips, marks=marks)


def correlation_table(audit: RewardAudit, view: Literal["correlations", "length"]) -> View:
    about: Verdict = "length" if view == "length" else "agreement"
    title = f"{_title(audit, about)}, in numbers"
    return _audit_source(audit).about(title, partial(audit.headline, about)).table(view)


def gaming_chart(audit: RewardAudit) -> View:
    source = _audit_source(audit, "gaming").about(_title(audit, "gaming"), partial(audit.headline, "gaming"))
    return source.chart("gaming", data=partial(audit.to_frame, "gaming"), clips=partial(_step_clips, audit))


def attention_chart(audit: RewardAudit, episode: int, step: int, kept: Figure | None = None) -> View:
    title = f"What {audit.details.reward.name} looks at"
    source = _audit_source(audit, "episodes").about(title, f"Step {step} of {_name(audit, episode)}.")
    return source.chart("attention", episode=episode, step=step, kept=kept)


def rival_chart(audit: RewardAudit, rival: RewardAudit) -> View:
    title = f"{audit.details.reward.name} against {rival.details.reward.name}"
    source = _audit_source(audit, rivals=[rival.details.reward])
    titled = source.about(title, partial(audit.headline, "against", rival=rival))
    other = _reward_argument(rival.details.reward, rival)
    return titled.chart("against", rival=other, clips=partial(_episode_clips, audit, (), rival))


def episode_film(
    audit: RewardAudit, episodes: Sequence[int], step: int, rival: RewardAudit | None, says: str
) -> View:
    """`says` is the sentence that the film bears out."""
    title = f"{' beside '.join(_name(audit, one) for one in episodes)}, under {audit.details.reward.name}"
    source = _audit_source(audit, "episodes", [rival.details.reward] if rival else ()).about(title, says)
    other = rival and _reward_argument(rival.details.reward, rival)
    return source.film(*episodes, step=step or None, rival=other)


def _title(audit: RewardAudit, view: Verdict) -> str:
    return _TITLES[view].format(audit.details.reward.name)


def _name(audit: RewardAudit, episode: int) -> str:
    return audit.details.episodes[episode].name


def _episode_clips(
    audit: RewardAudit, playing: Sequence[int], rival: RewardAudit | None = None
) -> list[Clip]:
    """A typical episode, the worst-ordered pair, and then the policies' medians, evenly spread."""
    details = audit.details
    worst = [place for pair in details.worst_pairs[:1] for place in (pair.worse, pair.better)]
    first = [*playing, details.typical_episode(), *worst]
    sets = details.sets[:: -(-len(details.sets) // max(1, MOST_CLIPS - len(first)))]
    places = dict.fromkeys([*first, *(details.median_of(one) for one in sets)])
    return [clip(_name(audit, place), partial(audit.watch, place, rival=rival), [place]) for place in places]


def _step_clips(audit: RewardAudit) -> list[Clip]:
    found = audit.details.gaming
    order = dict.fromkeys([*reversed(found.parting or ()), *reversed(range(len(found.steps)))])
    films = {place: audit.details.before_and_after(place) for place in list(order)[:MOST_CLIPS]}
    return [clip(f"Step {found.steps[at]:,}", partial(audit.watch, *films[at]), [at]) for at in films]


def _median_clips(audit: RewardAudit) -> list[Clip]:
    return [
        clip(f"{one.episodes.name}, median", partial(audit.watch, audit.details.median_of(one)), [place])
        for place, one in enumerate(audit.details.sets[:MOST_CLIPS])
    ]


BoundsView = Literal["verdict", "distributions", "ranks", "table"]
_BOUNDS_TITLES = {
    "verdict": "The safest policy",
    "distributions": "Returns under an uncertain reward",
    "ranks": "The ranking as α changes",
    "table": "Bounds on each policy's return",
}


def audited_bounds(
    bounds: Bounds, audits: Sequence[RewardAudit], options: BoundOptions, view: BoundsView
) -> View:
    """`options` are those that `audits[0].bounds` was given, beside the other audits."""
    first, rivals = audits[0], [audit.details.reward for audit in audits[1:]]
    source = _derived(first, rivals, "bounds", bounds, _bound_arguments(options))
    return _bounds_view(source, view, partial(_median_clips, first))


def stored_bounds(
    bounds: Bounds,
    chain: Path | None,
    files: Sequence[Path],
    options: BoundOptions,
    view: BoundsView,
    burn_in: int | None = None,
) -> View:
    """From a chain and count files, or with no chain from files of predictions."""
    paths, given = [*([chain] if chain else []), *files], {"burn_in": burn_in, **_bound_arguments(options)}
    function = f"rollscope.bound_{'counts' if chain else 'predictions'}"
    source = ViewSource(
        result=bounds,
        name="bounds",
        setup=lambda: [f"bounds = {call(function, *paths, **given)}"],
        provenance=lambda: Provenance(
            files=[file for path in paths for file in hashed(path.name, path)],
            command=["rollscope", "bound", *map(short_path, paths), *flags(**given)] if chain else (),
        ),
    )
    return _bounds_view(source, view, ())


def distances(
    found: RewardDistances, audit: RewardAudit, rivals: Sequence[Reward], view: Literal["verdict", "matrix"]
) -> View:
    source = _derived(audit, rivals, "distances", found, {}).amended(
        interval="bootstrap over transitions, 95%", notes=lambda: [*found.notes, *audit.notes]
    )
    titled = source.about("Distances between rewards", found.headline)
    return titled.verdict() if view == "verdict" else titled.chart(data=found.to_frame)


def _derived(
    audit: RewardAudit, rivals: Sequence[Reward], method: str, result: object, arguments: Json
) -> ViewSource:
    """What one of an audit's methods gives. No command makes these."""
    source, others = _audit_source(audit, "episodes", rivals), [_reward_argument(one) for one in rivals]

    def setup() -> list[str]:
        opening = call(f"audit.{method}", *(Code(other.name) for other in others), **arguments)
        return [*(line for other in others for line in other.setup), *source.setup, f"{method} = {opening}"]

    def provenance() -> Provenance:
        more = {label: text for label, text in source.provenance.more.items() if label != "Command"}
        return replace(source.provenance, command=(), more=more)

    return ViewSource(result=result, name=method, setup=setup, provenance=provenance)


def _bound_arguments(options: BoundOptions) -> Json:
    """α is stated even where it is the default."""
    return {"alpha": options.alpha, **options.changed()}


def _bounds_view(source: ViewSource, view: BoundsView, clips: Later[Sequence[Clip]]) -> View:
    bounds: Bounds = source.result
    spread = "the reward and episode noise" if bounds.distributions[0].pooled else "the reward alone"
    titled = source.amended(
        interval=f"VaR and CVaR at α = {bounds.alpha:g}, over uncertainty about {spread}",
        notes=lambda: list(dict.fromkeys([*bounds.shown_notes(), *source.provenance.notes])),
    ).about(_BOUNDS_TITLES[view], bounds.headline)
    match view:
        case "verdict":
            return titled.verdict()
        case "table":
            return titled.table()
    return titled.chart(view, data=bounds.to_frame, clips=clips if view == "distributions" else ())


_TRAINING_TITLES = {"noise": "Return against noise, for {}", "chains": "How the chains of {} mixed"}


def training(
    reward: OpenedReward, view: Literal["verdict", "training", "noise", "chains"], table: Path | None = None
) -> View:
    """`table` is a published table of returns by noise."""
    setup, provenance = partial(_reward_snippet, reward.model), partial(_training_provenance, reward, table)
    title = _TRAINING_TITLES.get(view, "How {} was learned").format(reward.name)
    source = ViewSource(result=reward, name="reward", setup=setup, provenance=provenance)
    source = source.about(title, reward.headline if table is None else "")
    match view:
        case "verdict":
            return source.verdict()
        case "chains":
            return source.table(view)
        case "noise":
            return source.chart(view, table=table)
    return source.chart(data=reward.to_frame)


def _reward_snippet(reward: Reward) -> list[str]:
    argument = _reward_argument(reward)
    is_opened = argument.name.startswith("rollscope.")
    opening = argument.name if is_opened else call("rollscope.load_reward", Code(argument.name))
    return [*argument.setup, f"reward = {opening}"]


def _training_provenance(reward: OpenedReward, table: Path | None) -> Provenance:
    more = {"Reward": _reward_text(reward.model)}
    if record := reward.model.record:
        more["Learned from"] = ", ".join(record.sources.values())
        given = {name: value for name, value in record.options.items() if value is not None}
        more["Options"] = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in given.items())
    files = [*_reward_files(reward.model), *(hashed(table.name, table) if table else [])]
    return Provenance(files=files, env=reward.env or "", more=more, notes=reward.notes)


_INTERVALS = {
    "correlations": "Fisher's z, with each policy's episodes as a cluster, 95%",
    "gaming": OVER_EPISODES,
    "episodes": "",
}
_AUDIT_FLAGS = {"episodes", "seed", "env", "epsilon", "max_steps", "imports", "mode"}
"""The rollout options that `rollscope audit` can repeat."""


class _Inputs(NamedTuple):
    """Where an audit's episodes came from."""

    files: list[Path]
    rollouts: list[Rollout]

    @classmethod
    def of(cls, audit: Audit, *, only_demonstrations: bool = False) -> "_Inputs":
        sources = list(dict.fromkeys(one.source for one in audit.episode_sets))
        if only_demonstrations:
            sources = [source for source in sources if source in audit.demonstration_sources]
        files = [Path(source) for source in sources if Path(source).is_absolute()]
        return cls(files, [find_rollout(source) for source in sources if not Path(source).is_absolute()])

    def arguments(self, variable: str) -> list[Path | Code]:
        """For a snippet in which `variable` holds the rollouts."""
        return [*self.files, Code(variable)] if self.rollouts else [*self.files]


def _audit_source(
    audit: RewardAudit,
    shows: Literal["correlations", "gaming", "episodes"] = "correlations",
    rivals: Sequence[Reward] = (),
) -> ViewSource:
    inputs = cache(partial(_Inputs.of, audit.details))
    demonstrations = cache(partial(_Inputs.of, audit.details, only_demonstrations=True))
    return ViewSource(
        result=audit,
        name="audit",
        setup=lambda: _audit_snippet(audit.details, inputs(), demonstrations()),
        provenance=lambda: _audit_provenance(audit, inputs(), demonstrations(), rivals),
    ).amended(interval=_INTERVALS[shows])


def _audit_provenance(
    audit: RewardAudit, inputs: _Inputs, demonstrations: _Inputs, rivals: Sequence[Reward]
) -> Provenance:
    details = audit.details
    played = rollout_protocol(inputs.rollouts)
    files = [file for reward in (details.reward, *rivals) for file in _reward_files(reward)]
    files += [file for path in inputs.files for file in hashed(path.name, path)]
    episodes = f"{len(details.episodes):,} in all"
    if len(inputs.rollouts) > 1:
        episodes += f", {played.episodes}"
    more = {**played.more, "Reward": _reward_text(details.reward)}
    if details.truth == "clipped":
        more["True reward"] = "clipped to its sign"
    command, names_ids = _audit_command(details, inputs, demonstrations)
    if names_ids:
        more["Command"] = "It names rollouts by their ids in the workspace that made them."
    return replace(
        played,
        files=distinct_files([*files, *played.files]),
        env=played.env or either(one.env.id for one in details.episode_sets if one.env),
        episodes=episodes,
        more={label: text for label, text in more.items() if text},
        notes=audit.shown_notes(),
        command=command,
    )


def _audit_snippet(audit: Audit, inputs: _Inputs, demonstrations: _Inputs) -> list[str]:
    reward = _reward_argument(audit.reward)
    opening = call(
        "rollscope.audit_reward",
        Code(reward.name),
        *inputs.arguments("rollouts"),
        truth=None if audit.truth == "score" else audit.truth,
        demonstrations=demonstrations.arguments("shown") or None,
    )
    return [
        *reward.setup,
        *assignments("rollouts", requests_for(inputs.rollouts)),
        *assignments("shown", requests_for(demonstrations.rollouts)),
        f"audit = {opening}",
    ]


def _audit_command(audit: Audit, inputs: _Inputs, demonstrations: _Inputs) -> tuple[list[str], bool]:
    """The words, and whether they name rollouts by id because no flags describe them all."""
    if (spec := audit.reward.spec) is None:
        return [], False
    options, requests = _opening_options(audit.reward), requests_for(inputs.rollouts)
    run = dict(requests[0].options or {}) if len(requests) == 1 else {}
    usual_mode = "sample" if audit.episode_sets[-1].observation_shape == FRAME_SHAPE else "greedy"
    by_flags = (
        bool(run)
        and run.keys() <= _AUDIT_FLAGS
        and run.pop("mode", usual_mode) == usual_mode
        and options.get("env", run.get("env")) == run.get("env")
        and not any(one.policy in BASELINES for one in demonstrations.rollouts)
    )
    sources = requests[0].sources if by_flags else [one.id for one in inputs.rollouts]
    shown = [*map(short_path, demonstrations.files)]
    shown += [one.policy if by_flags else one.id for one in demonstrations.rollouts]
    if by_flags:
        options = run | options
    module = _module_of(spec)
    imports = options.pop("imports", None) or module
    words = ["rollscope", "audit", spec.source if module else short_path(spec.source)]
    words += [*map(short_path, inputs.files), *sources]
    words += flags(**options, truth=None if audit.truth == "score" else audit.truth, import_=imports)
    if shown:
        words += ["--demonstrations", *shown]
    return words, bool(inputs.rollouts) and not by_flags


def _reward_argument(reward: Reward, audit: RewardAudit | None = None) -> ViewSource:
    """A reward as a snippet's argument: its path, or the call that opens it with its options.

    Its `audit`, if given, is what is really passed, so that nothing is scored twice.
    """
    module = _module_of(reward.spec) if reward.spec else None

    def written() -> str:
        if reward.spec is None:
            # A function that was handed over in Python is there under its own name.
            name = reward.name if reward.name.isidentifier() else "my_reward"
        else:
            name = reward.source.replace(":", ".") if module else literal(Path(reward.source))
        options = _opening_options(reward)
        return call("rollscope.load_reward", Code(name), **options) if options else name

    return ViewSource(result=audit or reward, name=written, setup=[f"import {module}"] if module else [])


def _opening_options(reward: Reward) -> dict[str, Any]:
    """The arguments of `load_reward` that are not the default."""
    options = (reward.spec or RewardOptions(transform=reward.transform)).changed()
    options.pop("source", None)
    if "chain" in options:
        options["chain"] = short_path(options["chain"])
    return options


def _reward_files(reward: Reward) -> list[HashedFile]:
    if reward.spec is None or _module_of(reward.spec):
        return []
    files = {reward.name: (path := Path(reward.source))}
    if path.is_dir():
        files = {f"{reward.name}, net {file.parent.name}": file for file in ensemble_members(path)}
    if reward.spec.chain:
        files[f"{reward.name}: chain"] = Path(reward.spec.chain)
    return [found for name, file in files.items() for found in hashed(name, file)]


def _reward_text(reward: Reward) -> str:
    estimator = "MAP" if reward.spec and reward.spec.estimator == "map" else "mean"
    kinds = {
        "posterior": f"a posterior's {estimator}",
        "ensemble": "an ensemble's mean",
        "dropout": "a dropout net",
    }
    return ", ".join(filter(None, [reward.name, kinds.get(str(reward.uncertainty)), reward.transform]))


def _module_of(spec: RewardSpec) -> str | None:
    """None for a file, whose path was made absolute when it was opened."""
    return None if Path(spec.source).is_absolute() else spec.source.partition(":")[0]
