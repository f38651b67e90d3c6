"""Feature-count files: what a policy's episodes add up to in a reward's feature space."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.reward_files.number_rows import format_row, read_rows


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureCounts:
    name: str
    mean: Array
    """[features], averaged over episodes."""
    episodes: Array | None = None
    """[episodes, features]; the short form leaves them out."""
    true_returns: Array | None = None
    lengths: Array | None = None


def read_counts(path: Path) -> list[FeatureCounts]:
    """One policy from the long or the short form; one entry per demonstration from a `*_demos` file."""
    rows, name = read_rows(path), path.stem
    if name.endswith("_demos"):
        _check_widths(rows, path)
        return [FeatureCounts(name=f"{name} {index}", mean=row) for index, row in enumerate(rows)]
    if len(rows) <= 2:
        return [FeatureCounts(name=name, mean=rows[0], true_returns=rows[1] if len(rows) == 2 else None)]
    mean, *episodes, true_returns, lengths = rows
    if not len(episodes) == len(true_returns) == len(lengths):
        raise FormatError(
            f"{path} has counts for {len(episodes)} episodes, then lines of {len(true_returns)} true returns "
            f"and {len(lengths)} lengths. It may be cut off: write it again. If it holds one row per "
            "demonstration, end its name in _demos.txt."
        )
    _check_widths([mean, *episodes], path)
    return [
        FeatureCounts(
            name=name, mean=mean, episodes=np.array(episodes), true_returns=true_returns, lengths=lengths
        )
    ]


def counts_text(counts: FeatureCounts) -> str:
    """The long form where everything is known, else the short one. As published, no final newline."""
    rows = [counts.mean]
    if counts.true_returns is not None:
        if counts.episodes is not None and counts.lengths is not None:
            rows += [*counts.episodes, counts.true_returns, counts.lengths]
        else:
            rows.append(counts.true_returns)
    return "\n".join(map(format_row, rows))


def _check_widths(rows: list[Array], path: Path) -> None:
    if len(widths := sorted({len(row) for row in rows})) > 1:
        raise FormatError(f"{path} has rows of {widths[0]} and of {widths[-1]} counts. Write it again.")
