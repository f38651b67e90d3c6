"""`rollscope doctor`: what works here, and how to fix what does not."""

import argparse
from dataclasses import asdict
from itertools import groupby

from rollscope.cli.options import Commands, add_command
from rollscope.cli.output import emit


def add_parser(commands: Commands) -> None:
    add_command(commands, "doctor", "check the extras, rendering and the workspace, each with its fix", run)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.library.api import examine

    findings, lines = list(examine()), []
    width = max(len(finding.name) for finding in findings)
    for area, group in groupby(findings, key=lambda finding: finding.area):
        lines.append(area.title())
        for finding in group:
            lines.append(f"  {finding.state:<7}  {finding.name:<{width}}  {finding.detail}")
            if finding.fix:
                lines.append(f"  {'':<7}  {'':<{width}}  Fix: {finding.fix}")
    emit(arguments, {"findings": list(map(asdict, findings))}, "\n".join(lines))
    return int(any(finding.state == "broken" for finding in findings))
