"""Runs rollouts a look at a time, for as long as a rule wants more of them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from rollscope.policies.protocol import Policy
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.metrics import Measures, Metric
from rollscope.rollouts.options import MetricOptions
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.specs import digest
from rollscope.stats.sequential import FIRST_LOOK, first_look, is_within, planned_looks, score_size
from rollscope.workspace.access import require_writable
from rollscope.workspace.home import open_workspace
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord, Stopping
from rollscope.workspace.runner import JobContext

Rule = Callable[[int, Rollouts], Collection[str]]
"""Given a look and all the rollouts, the ids of those that are not settled."""
_USUAL_PRECISION = 0.05


@dataclass(frozen=True)
class Looks:
    """Rollouts whose number of episodes is still open. Their records keep their ids as they grow."""

    records: Sequence[RolloutRecord]
    counts: Sequence[int]
    scoring: MetricOptions

    @classmethod
    def begin(
        cls,
        records: Sequence[RolloutRecord],
        cap: int,
        scoring: MetricOptions,
        rule: object,
        *,
        race: bool = False,
    ) -> "Looks":
        """Saves the records. `rule` is JSON that tells this request from one that could stop elsewhere."""
        require_writable("launch a job")
        # What the env's info holds is not known yet, so only these have a known range.
        name = scoring.metric if isinstance(scoring.metric, str) else repr(scoring.metric)
        metric = Metric(name=name, is_rate=name == "success")
        firsts = [first_look(Measures(one, ()).within(metric)) for one in records if one.spec and not race]
        counts = planned_looks(cap, max(firsts, default=FIRST_LOOK))
        request = digest([[one.key for one in records], cap, name, scoring.lower_is_better, rule])
        stopping = Stopping(request=request, looks=len(counts), cap=cap, in_race=race)
        begun = {
            one.id: one
            for record in records
            for one in [replace(record, episodes=counts[0], stopping=stopping)]
        }
        open_workspace().rollouts.save(begun.values())
        return cls(list(begun.values()), counts, scoring)

    @property
    def ids(self) -> list[str]:
        return [record.id for record in self.records]

    def read(self) -> Rollouts:
        found = Rollouts(tuple(map(find_rollout, self.ids)))
        return found.scored_by(self.scoring.metric, self.scoring.lower_is_better)

    def run(
        self, job: JobContext, rule: Rule, compute: ComputeOptions, objects: Mapping[str, Policy]
    ) -> dict[str, int]:
        """A job's body. A stored record grows only once a look is complete."""
        workspace, ran = open_workspace(), 0
        running = [record for record in self.records if record.spec is not None]
        for count in self.counts:
            due = [replace(record, episodes=count) for record in running]
            ran += run_rollouts(workspace, job, due, workers=compute.workers, objects=objects)["ran"]
            played = [replace(workspace.rollouts.get(record.id), episodes=count) for record in running]
            workspace.rollouts.save(played)
            unsettled = rule(count, self.read())
            workspace.rollouts.save(
                replace(one, stopping=replace(one.stopping, settled=True))
                for one in played
                if one.stopping and not (one.id in unsettled or one.error)
            )
            if not (running := [one for one in played if one.id in unsettled and not one.error]):
                break
        return {"ran": ran}


def unsettled_scores(rollouts: Rollouts, precision: float | None) -> set[str]:
    """Each policy runs until it is precise enough; given no precision, those of one env until one leads."""
    playing = Rollouts(tuple(one for one in rollouts if not one.error))
    unsettled = {one.id for one in playing}
    for group in playing.by_env().values():
        if precision is not None or len(group) == 1:
            unsettled -= {one.id for one in group if _is_precise(one, precision)}
        elif not group.lead().close:
            unsettled -= {one.id for one in group}
    return unsettled


def _is_precise(rollout: Rollout, precision: float | None) -> bool:
    size = 1.0 if rollout.metric.is_rate else score_size(list(rollout.by_seed().values()))
    return rollout.score is not None and is_within(rollout.score, precision or _USUAL_PRECISION * size)
