"""From the lineups of a sweep to the rollouts that it needs. It makes envs: use a worker."""

import importlib.metadata
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from rollscope.envs.hierarchy.parts import body_class
from rollscope.errors import RollscopeError, missing_extra
from rollscope.files import short_path
from rollscope.hierarchy.families import Run
from rollscope.hierarchy.lineups import Lineup
from rollscope.hierarchy.pair_plan import PairChoices, Runnable, plan_flat, plan_pair
from rollscope.rollout_options import RolloutOptions
from rollscope.workspace.planning import plan_weightless
from rollscope.workspace.rollout_records import RolloutRecord


def plan_sweep(
    lineups: Sequence[Lineup], choices: PairChoices, options: RolloutOptions, diagnose: bool
) -> tuple[list[dict[str, Any]], list[RolloutRecord]]:
    """The cells as JSON, which name their rollouts by id. A pair that cannot run has an `error` instead."""
    planner = _Planner(choices, options, diagnose)
    cells = [
        {
            "low": lineup.low,
            "high": lineup.high,
            "label": lineup.label,
            "error": lineup.error,
            "task": choices.task or lineup.task,
            "pairs": [planner.pair(low, high) for low, high in lineup.pairs],
        }
        for lineup in lineups
    ]
    return cells, list(planner.records.values())


class _Planner:
    def __init__(self, choices: PairChoices, options: RolloutOptions, diagnose: bool) -> None:
        self._choices, self._options, self._diagnose = choices, options, diagnose
        self.records: dict[str, RolloutRecord] = {}

    def pair(self, low: Run | None, high: Run) -> dict[str, Any]:
        names = {
            "low": low and low.name,
            "high": high.name,
            "low_seed": low and low.seed,
            "high_seed": high.seed,
        }
        if high.level is None or (low is not None and low.level is None):
            return {**names, "error": high.problem or (low and low.problem)}
        try:
            if low is None or low.level is None:
                plan, name, paths = plan_flat(high.level, self._choices), high.name, [high.path]
            else:
                plan = plan_pair(low.level, high.level, self._choices)
                name, paths = f"{low.name} + {high.name}", [low.path, high.path]
            versions = _simulator_version(plan.body)
            rollout = self._add(name, " + ".join(map(short_path, paths)), plan.real, plan.notes, versions)
            ideal = None
            if self._diagnose and plan.ideal is not None:
                ideal = self._add(
                    f"ideal + {high.name}", f"ideal + {short_path(high.path)}", plan.ideal, (), {}
                )
        except RollscopeError as error:
            return {**names, "error": str(error)}
        return {
            **names,
            "body": plan.body,
            "high_body": high.level.body,
            "rollout": rollout,
            "ideal": ideal,
            "settings": [asdict(setting) for setting in plan.settings],
            "notes": plan.notes,
        }

    def _add(
        self, name: str, source: str, what: Runnable, notes: tuple[str, ...], versions: dict[str, str]
    ) -> str:
        record = plan_weightless(name, what.policy, what.env, notes, self._options)
        assert record.spec is not None
        record = replace(
            record, policy=source, spec=replace(record.spec, code={**record.spec.code, **versions})
        )
        self.records[record.id] = record
        return record.id


def _simulator_version(body: str) -> dict[str, str]:
    if (package := body_class(body).simulator) is None:
        return {}
    try:
        return {package: importlib.metadata.version(package)}
    except importlib.metadata.PackageNotFoundError as error:
        raise missing_extra(f"The {body}", package) from error
