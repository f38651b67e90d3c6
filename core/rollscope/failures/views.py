"""Views of how a policy fails, and of the branches of an episode."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

from rollscope.failures.api import FAILURES_JOB, branches_of
from rollscope.failures.results import Branches, Failures
from rollscope.files import short_path
from rollscope.formats.items import Item
from rollscope.rollouts.protocols import Request, requests_for, rollout_protocol, seed_range
from rollscope.views.source import Code, ViewSource, call, clip, flags
from rollscope.views.view import MOST_CLIPS, Clip, Provenance, View

Chart = Literal["groups", "episodes", "starts"]
_INTERVAL = "Clopper and Pearson's, 95%"
_TITLES = {
    "groups": "How {} fails",
    "episodes": "The episodes of {}",
    "starts": "The starts from which {} fails",
}
_MOST_IN_A_REPORT = 3
_COLUMNS = ("group", "episodes", "share", "share_low", "share_high", "mean_return", "starts")


def verdict(failures: Failures) -> View:
    return _source(failures).about(f"How {failures.rollout.name} fails").verdict()


def chart(failures: Failures, view: Chart = "groups", playing: int | None = None) -> View:
    """`playing` is the seed of an episode that a page rings."""
    sentence = failures.rule_headline if view == "starts" else failures.headline
    source = _source(failures).about(_TITLES[view].format(failures.rollout.name), sentence)
    return source.chart(
        view,
        data=partial(failures.to_frame, "groups" if view == "groups" else "episodes"),
        clips=partial(_clips, failures, playing),
        marks=None if playing is None else {"marked": playing},
    )


def table(failures: Failures) -> View:
    source = _source(failures).about(f"The groups of {failures.rollout.name}", failures.headline)
    return source.table("groups", columns=_COLUMNS)


def film(failures: Failures, seed: int, *, beside_good: bool = False) -> View:
    group = failures.group_of(seed)
    which = f"Seed {seed} is {'typical' if seed == group.typical else 'one'} of the {len(group.seeds):,}"
    source = _source(failures).about(f"An episode of {failures.rollout.name}", f"{which} that {group.name}.")
    return source.film(seed, beside_good=beside_good or None)


def branch_chart(branches: Branches, playing: tuple[int, int] | None = None) -> View:
    def clips() -> list[Clip]:
        shown = [(one.step, place) for one in (branches.at(), *branches.hand_overs) for place in one.shown]
        return [
            clip(f"Step {step:,}, try {place + 1}", partial(branches.watch, step, place), [step, place])
            for step, place in list(dict.fromkeys([*filter(None, [playing]), *shown]))[:MOST_CLIPS]
        ]

    marks = playing and {"marked": playing}
    return _branch_source(branches).chart(data=branches.to_frame, clips=clips, marks=marks)


def branch_film(branches: Branches, step: int, attempt: int) -> View:
    return _branch_source(branches).film(step, attempt)


def stored_for(checkpoints: Sequence[Item]) -> list[Failures]:
    """The latest look at each of a few of these checkpoints, if its file is unchanged."""
    paths, latest = {short_path(item.path) for item in checkpoints}, dict[str, Failures]()
    for found in (FAILURES_JOB.read(job) for job in FAILURES_JOB.recent() if job.state == "done"):
        if found.rollout.policy in paths and requests_for([found.rollout])[0].options:
            latest.setdefault(found.rollout.policy, found)
    return list(latest.values())[:_MOST_IN_A_REPORT]


def overview(looked_into: Sequence[Failures], most_clips: int) -> Iterator[View]:
    """For a report: the groups, the starts if a rule holds, and any branches of the typical failure."""
    for failures in looked_into:
        views = [chart(failures), *([chart(failures, "starts")] if failures.rules else [])]
        if (branches := branches_of(failures, failures.typical)) and branches.hand_overs:
            views.append(branch_chart(branches))
        yield from (replace(view, clips=view.clips[:most_clips]) for view in views)


def _clips(failures: Failures, playing: int | None) -> list[Clip]:
    labels = {} if playing is None else {playing: f"Seed {playing}"}
    labels |= {group.typical: f"{len(group.seeds):,} {group.name}" for group in failures.groups}
    return [
        clip(label, partial(failures.watch, seed), [failures.rollout.id, seed])
        for seed, label in list(labels.items())[:MOST_CLIPS]
    ]


def _source(failures: Failures) -> ViewSource:
    request, limits = cache(lambda: requests_for([failures.rollout])[0]), failures.options.changed()

    def setup() -> list[str]:
        asked = call("rollscope.find_failures", *request().sources, **(request().options or {}), **limits)
        return [f"failures = {asked}"]

    def provenance() -> Provenance:
        protocol, fresh = rollout_protocol([failures.rollout]), failures.fresh
        checked = {"Rules checked on seeds": seed_range(fresh.seeds)} if fresh and fresh.seeds else {}
        return replace(
            protocol,
            interval=_INTERVAL,
            more={**protocol.more, **checked},
            notes=[*failures.start_lines(), *failures.notes],
            command=["rollscope", "failures", *request().sources, *request().flags, *flags(**limits)],
        )

    return ViewSource(result=failures, name="failures", setup=setup, provenance=provenance)


def _branch_source(branches: Branches) -> ViewSource:
    failures, heir = branches.failures, branches.rollouts[0].record
    assert heir.spec is not None
    to = [] if branches.is_same_policy else [heir.policy]
    told = {name: one for name, one in heir.overrides.changed().items() if to and not name.startswith("env")}
    steps = [one.step for one in branches.hand_overs]
    asked: dict[str, Any] = {"episode": branches.seed, "tries": heir.episodes, **told, "mode": heir.spec.mode}

    def setup() -> list[str]:
        origin = _source(failures)
        made = call("rollscope.branch", Code(origin.name), *to, steps=steps, **asked)
        return [*origin.setup, f"branches = {made}"]

    def provenance() -> Provenance:
        words = [*flags(to=to, step=steps, **failures.options.changed()), *Request((), asked).flags]
        origin = rollout_protocol([failures.rollout])
        return replace(
            origin,
            files=rollout_protocol([failures.rollout, *branches.rollouts]).files,
            seeds=str(branches.seed),
            episodes=f"{heir.episodes:,} from each step",
            actions=f"{origin.actions}, then {heir.actions}",
            interval=_INTERVAL,
            notes=branches.notes,
            command=["rollscope", "branch", failures.rollout.id, *words],
        )

    source = ViewSource(result=branches, name="branches", setup=setup, provenance=provenance)
    return source.about(f"Branches of {failures.rollout.name}, seed {branches.seed}", branches.headline)
