"""MCMC chains: a line per step, holding the reward weights and then the log-likelihood."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, UsageError
from rollscope.files import atomic_write
from rollscope.formats.reward_files.number_rows import format_row, numbered_lines, parse_row, trimmed

BURN_IN = 5000
THIN = 20
# Heads the chains that we export, whose burn-in is already gone. `numpy.loadtxt` skips it.
_THINNED = "# Rollscope chain 1: burn-in removed and thinned\n"


@dataclass(frozen=True, kw_only=True, eq=False)
class Chain:
    samples: Array
    """[n, weights], after burn-in and thinning. An early chain's last weight is a bias."""
    log_likelihoods: Array
    best: Array
    """The weights with the highest likelihood anywhere in the chain: the MAP reward."""
    notes: tuple[str, ...] = ()


def read_chain(path: Path, *, burn_in: int | None = None, thin: int | None = None) -> Chain:
    """Drop impossible (-inf) rows, discard `burn_in` more, and keep every `thin`-th of the rest.

    The file is streamed, and only rows that are kept are parsed in full.
    """
    usual = (0, 1) if _is_thinned(path) else (BURN_IN, THIN)
    burn_in, thin = usual[0] if burn_in is None else burn_in, usual[1] if thin is None else thin
    if burn_in < 0 or thin < 1:
        raise UsageError(f"Burn-in must be 0 or more and thinning 1 or more, not {burn_in} and {thin}.")
    kept: list[Array] = []
    notes: list[str] = []
    commas, possible = 0, 0
    best_likelihood, best_line = -math.inf, (0, "")
    for number, whole_line in numbered_lines(path):
        line = trimmed(whole_line)
        commas = commas or _first_row(line, number, path)
        if line.count(",") != commas:
            raise _ragged(path, number, whole_line, commas + 1)
        likelihood = _log_likelihood(line, number, path)
        if likelihood == -math.inf:
            continue
        if likelihood > best_likelihood:
            if whole_line.endswith("\n") or not possible:
                best_likelihood, best_line = likelihood, (number, line)
            else:
                # -12.5 cut to -1 would look like the best row of all.
                notes.append(f"The last line of {path.name} may be cut off, so it is not taken as the MAP.")
        if possible >= burn_in and (possible - burn_in) % thin == 0:
            kept.append(parse_row(line, number, path))
        possible += 1
    if not kept:
        raise _too_short(path, possible, burn_in)
    rows, best = np.array(kept), parse_row(best_line[1], best_line[0], path)
    if not (np.isfinite(rows).all() and np.isfinite(best).all()):
        raise FormatError(f"{path} holds infinite weights, so its sampler diverged. Run it again.")
    return Chain(samples=rows[:, :-1], log_likelihoods=rows[:, -1], best=best[:-1], notes=tuple(notes))


def write_chain(path: Path, chain: Chain) -> None:
    rows = np.column_stack([chain.samples, chain.log_likelihoods])
    with atomic_write(path) as temporary:
        temporary.write_text(_THINNED + "".join(f"{format_row(row)}\n" for row in rows), encoding="utf-8")


def _is_thinned(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_THINNED) - 1) == _THINNED[:-1].encode()
    except OSError:
        return False


def _first_row(line: str, number: int, path: Path) -> int:
    if len(parse_row(line, number, path)) < 2:
        raise FormatError(f"{path} is not a chain: each line needs weights and then a log-likelihood.")
    return line.count(",")


def _log_likelihood(line: str, number: int, path: Path) -> float:
    if "nan" in line or "NaN" in line:
        raise FormatError(
            f"Line {number} of {path} holds NaN, so its sampler diverged. "
            "Run it again, or delete the lines from there on."
        )
    try:
        return float(line[line.rfind(",") + 1 :])
    except ValueError:
        return float(parse_row(line, number, path)[-1])


def _ragged(path: Path, number: int, line: str, columns: int) -> FormatError:
    found = trimmed(line).count(",") + 1
    if found < columns and not line.endswith("\n"):
        return FormatError(
            f"{path} is cut off: its last line, {number}, has {found} of {columns} numbers. "
            "Delete that line, or copy the file again."
        )
    return FormatError(
        f"{path} is ragged: line {number} has {found} numbers and the first has {columns}. "
        "Delete that line, or split the file if it holds two chains."
    )


def _too_short(path: Path, possible: int, burn_in: int) -> FormatError:
    if not possible:
        return FormatError(f"{path} has no row with a finite log-likelihood. Run the sampler again.")
    return FormatError(
        f"{path} has {possible} usable rows, which is not more than the burn-in of {burn_in}. "
        f"Run the chain for longer, or give a shorter burn-in, such as --burn-in {possible // 10}."
    )
