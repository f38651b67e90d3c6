"""`rollscope stress`: score policies under noise, delay, faulty sensors, pushes and other physics."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rollscope.cli.options import (
    Commands,
    add_command,
    add_options,
    add_rollout_options,
    read_options,
    read_rollout_options,
)
from rollscope.cli.output import emit, table_text
from rollscope.progress import terminal_bar
from rollscope.robustness.options import BreakOptions, StressOptions, vary_text
from rollscope.rollouts.options import MetricOptions

if TYPE_CHECKING:
    from rollscope.robustness.results import Cell, Stress, Sweep


def add_stress(commands: Commands) -> None:
    parser = add_command(
        commands, "stress", "find the noise, delay or physics at which policies break", _stress
    )
    parser.add_argument(
        "policies", nargs="+", metavar="POLICY", help="a checkpoint, a folder, hf:owner/repo, noop or random"
    )
    parser.add_argument(
        "--vary",
        action="append",
        metavar="NAME=LOW:HIGH:N",
        help="N even values, or NAME=A,B,C, or NAME alone for its usual values: action_delay, action_noise, "
        "observation_noise, observation_dropout, dropped_sensor, stuck_sensor, push, MuJoCo's mass, "
        "friction, gravity and motor_strength, or an attribute or argument of the env; two make a grid "
        "(default: those that suit the env)",
    )
    for kind in (StressOptions, BreakOptions, MetricOptions):
        add_options(parser, kind)
    add_rollout_options(parser)


def _stress(arguments: argparse.Namespace) -> int:
    from rollscope.robustness.api import stress

    with terminal_bar("episodes") as progress:
        result = stress(
            *arguments.policies,
            vary=arguments.vary,
            sweep=read_options(arguments, StressOptions),
            breaking=read_options(arguments, BreakOptions),
            scoring=read_options(arguments, MetricOptions),
            progress=progress,
            **read_rollout_options(arguments),
        )
    document = {
        "id": result.id,
        "headline": result.headline(),
        "metric": result.metric.name,
        "cells": [_cell_json(sweep, cell) for sweep in result.sweeps for cell in sweep.cells],
        "policies": list(map(_policy_json, result.sweeps)),
        "notes": result.notes,
    }
    emit(arguments, document, _text(result))
    return int(result.failed)


def _cell_json(sweep: "Sweep", cell: "Cell") -> dict[str, Any]:
    rollout, score, scores = cell.rollout, cell.score, cell.rollout.by_seed()
    return {
        "policy": cell.policy,
        "name": sweep.name,
        "env": rollout.env,
        "vary": cell.vary,
        "derived": cell.derived,
        "id": rollout.id,
        "seeds": rollout.seeds,
        "returns": rollout.returns,
        "lengths": rollout.lengths,
        "scores": [scores.get(seed) for seed in rollout.seeds],
        "mean": score and score.value,
        "low": score and score.low,
        "high": score and score.high,
        "verdict": cell.verdict,
        "error": rollout.error,
    }


def _policy_json(sweep: "Sweep") -> dict[str, Any]:
    plain, random = sweep.nominal.score, sweep.random and sweep.random.score
    return {
        "policy": sweep.nominal.policy,
        "name": sweep.name,
        "env": sweep.nominal.env,
        "id": sweep.nominal.id,
        "plain": plain and plain.value,
        "random": random and random.value,
        "line": sweep.level,
        "varied": list(map(asdict, sweep.plan.axes)),
        "breaking_points": [point.row() for point in sweep.points],
        "error": sweep.error,
    }


def _text(result: "Stress") -> str:
    parts, text = [result.headline()], result.metric.text
    for sweep in (sweep for sweep in result.sweeps if not sweep.error):
        rows = [
            (vary_text(cell.vary), text(score.value), interval, cell.verdict)
            for cell in sweep.cells
            if (score := cell.score)
            for interval in ["" if score.low is None else f"{text(score.low)} to {text(score.high)}"]
        ]
        table = table_text(["variation", result.metric.label, "95% interval", "verdict"], rows)
        parts.append(f"{sweep.name}: {sweep.levels_text}\n{table}")
    if any(sweep.points for sweep in result.sweeps):
        summary = result.to_frame("summary")
        parts.append(table_text(list(summary.columns), summary.to_numpy().tolist()))
    return "\n\n".join([*parts, "\n".join(result.notes)])
