"""D-REX's `<game>_batch_rewards.csv`: a line per noise level, then the returns of its episodes."""

import math
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.reward_files.number_rows import numbered_lines, parse_row, trimmed

SUFFIX = "_batch_rewards.csv"
DEMONSTRATIONS = "demos"
NO_OP = "no-op"


def read_noise_table(path: Path) -> dict[str, list[float]]:
    """Returns by level. A level is `demos`, or ε written as a number."""
    table: dict[str, list[float]] = {}
    for number, line in numbered_lines(path):
        first, _, returns = trimmed(line).partition(",")
        level = first.strip().strip('"').lower()
        if level != DEMONSTRATIONS:
            level = f"{parse_row(first, number, path)[0]:g}"
        table.setdefault(level, []).extend(parse_row(returns, number, path).tolist())
        if level in ("nan", "inf") or not all(map(math.isfinite, table[level])):
            raise FormatError(f"Line {number} of {path} holds NaN or infinity. Delete that value.")
    if not table:
        raise FormatError(f"{path} holds no returns. Check that the script that wrote it finished.")
    return table
