"""A race as a job: rounds on shared seeds, and then the winner on fresh ones."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace

import numpy as np

from rollscope.comparisons.results import Entrant, Race
from rollscope.comparisons.skills import score_table
from rollscope.comparisons.stopping import Looks
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.specs import Json
from rollscope.stats.racing import Rounds
from rollscope.workspace.home import open_workspace
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.runner import JobContext

_FRESH = 100
_ORDER = ("winner", "finalist", "set aside", "worse", "failed")


class RaceJob:
    """The standings are kept in the job's request, so a page reads them without any episode."""

    def __init__(
        self, race: Race, looks: Looks, compute: ComputeOptions, objects: Mapping[str, Policy]
    ) -> None:
        self._race, self._looks, self._compute, self._objects = race, looks, compute, objects
        # Of equals the later wins, and that should be the one trained longer.
        entered = sorted((one for one in looks.records if one.spec), key=lambda one: one.step or 0)
        self._rounds = Rounds([one.id for one in entered], race.cap)
        self._typical: dict[str, int] = {}

    def request(self) -> Json:
        race = replace(self._race, metric=replace(self._race.metric, function=None))
        return {"rollouts": [*self._looks.ids, *filter(None, [race.fresh])], "race": asdict(race)}

    def run(self, job: JobContext) -> dict[str, int]:
        def rule(look: int, rollouts: Rollouts) -> Collection[str]:
            self._judge(look, rollouts)
            open_workspace().jobs.update(job.id, request=self.request())
            return self._rounds.running if len(self._rounds.running) > 1 else ()

        ran = self._looks.run(job, rule, self._compute, self._objects)["ran"]
        if self._rounds.running:
            ran += self._score_afresh(job)
        self._race = replace(self._race, is_over=True)
        open_workspace().jobs.update(job.id, request=self.request())
        return {"ran": ran}

    def _judge(self, look: int, rollouts: Rollouts) -> None:
        rounds, metric, first = self._rounds, rollouts.metric, self._looks.records[0].first_seed
        running = [one for one in rollouts if one.id in rounds.running]
        table = metric.sign * score_table(running, range(first, first + look))
        rounds.within = running[0].measures.within(metric).signed(metric.sign)
        rounds.judge(
            look,
            {one.id: row + (np.nan if one.error else 0) for one, row in zip(running, table, strict=True)},
        )
        entrants = sorted(
            map(self._entrant, rollouts),
            key=lambda one: (_ORDER.index(one.outcome), -metric.sign * (one.mean or 0)),
        )
        self._race = replace(self._race, metric=metric, entrants=tuple(entrants), notes=tuple(rollouts.notes))

    def _entrant(self, rollout: Rollout) -> Entrant:
        known = Entrant(
            id=rollout.id,
            name=rollout.name,
            policy=rollout.policy,
            outcome="failed",
            episodes=len(rollout.seeds),
        )
        if (placing := self._rounds.placings.get(rollout.id)) is None or rollout.score is None:
            return replace(known, error=rollout.error or f"No episode has a {rollout.metric.name}.")
        # From the first round, so that the film stays the same as the race goes on.
        seed = self._typical.setdefault(rollout.id, rollout.seed_of("median"))
        gap = placing.gap and placing.gap.signed(rollout.metric.sign)
        return replace(known, outcome=placing.outcome, mean=rollout.score.value, gap=gap, seed=seed)

    def _score_afresh(self, job: JobContext) -> int:
        workspace, race = open_workspace(), self._race
        raced = workspace.rollouts.get(race.entrants[0].id)
        fresh = replace(
            raced, first_seed=raced.first_seed + race.cap, episodes=min(race.cap, _FRESH), stopping=None
        )
        workspace.rollouts.save([fresh])
        self._race = race = replace(race, fresh=fresh.id)
        workspace.jobs.update(job.id, request=self.request())
        objects = {fresh.key: self._objects[raced.key]} if raced.key in self._objects else {}
        ran = run_rollouts(workspace, job, [fresh], workers=self._compute.workers, objects=objects)["ran"]
        scored = find_rollout(fresh.id).with_metric(race.metric)
        remarks = [f"On fresh seeds: {scored.error}"] if scored.error else Rollouts((scored,)).log_remarks
        self._race = replace(
            race, score=None if scored.error else scored.score, notes=(*race.notes, *remarks)
        )
        return ran
