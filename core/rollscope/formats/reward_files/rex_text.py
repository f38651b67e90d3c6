"""The text files of Bayesian REX and D-REX: lines of comma-separated numbers, plain or zipped.

- A chain has a line per MCMC step: the reward weights, then the log-likelihood.
- A count file has what a policy's episodes add up to in a reward's feature space.
- `*pred.txt` has returns under each ensemble member or dropout mask, and `*true.txt` the true ones.
- `<game>_batch_rewards.csv` has a line per noise level, then the returns of its episodes.
"""

import io
import math
import zipfile
import zlib
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError, UsageError, not_utf8
from rollscope.files import atomic_write

_LONGEST_LINE = 16 * 2**20


def numbered_lines(path: Path) -> Generator[tuple[int, str], None, None]:
    """Streams each line that holds anything, with its number and its line end, comma-separated."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(_open(path, stack))
            text = io.TextIOWrapper(file, encoding="utf-8-sig")
            separator = ""
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
                if len(line) == _LONGEST_LINE:
                    raise FormatError(f"Line {number} of {path} is too long for a row of numbers. Check it.")
                if line.strip(",; \t\n") and not line.startswith("# "):
                    separator = separator or _separator(line)
                    yield number, line if separator == "," else line.replace(",", ".").replace(separator, ",")
    except UnicodeError as error:
        raise not_utf8(path) from error
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise FormatError(f"{path} cannot be read ({error}). Check that it is a whole file.") from error


def trimmed(line: str) -> str:
    """Without the trailing commas that the scripts leave, and that spreadsheets pad short rows with."""
    return line.rstrip(", \t\n")


def parse_row(line: str, number: int, path: Path) -> Array:
    fields = trimmed(line).split(",")
    values = np.empty(len(fields))
    for column, text in enumerate(fields):
        try:
            values[column] = float(text.strip().strip('"'))
        except ValueError:
            raise FormatError(
                f"Line {number} of {path} holds {text.strip()[:40]!r} where a number should be. "
                "The file must hold only numbers, with decimal points, separated by commas."
            ) from None
    return values


def read_rows(path: Path) -> list[Array]:
    """Every row of a small file. All values are finite."""
    rows = []
    for number, line in numbered_lines(path):
        rows.append(parse_row(line, number, path))
        if not np.isfinite(rows[-1]).all():
            raise FormatError(f"Line {number} of {path} holds NaN or infinity. Write the file again.")
    if not rows:
        raise FormatError(f"{path} holds no numbers. Check that the script that wrote it finished.")
    return rows


def format_row(values: Array) -> str:
    return ",".join(map(repr, np.asarray(values, dtype=np.float64).tolist()))


def _separator(line: str) -> str:
    """A spreadsheet saves semicolons or tabs, and then any comma is a decimal one."""
    return ";" if ";" in line else "\t" if "\t" in line.strip() and ",\t" not in line else ","


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))]
    if len(names) != 1:
        raise FormatError(f"{path} holds {len(names)} files. Unzip it and give the one that you want.")
    return archive.open(names[0])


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
        if not commas and len(parse_row(line, number, path)) < 2:
            raise FormatError(f"{path} is not a chain: each line needs weights and then a log-likelihood.")
        commas = commas or line.count(",")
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
    if not possible:
        raise FormatError(f"{path} has no row with a finite log-likelihood. Run the sampler again.")
    if not kept:
        raise FormatError(
            f"{path} has {possible} usable rows, which is not more than the burn-in of {burn_in}. "
            f"Run the chain for longer, or give a shorter burn-in, such as --burn-in {possible // 10}."
        )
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
    each = np.array(episodes)
    return [FeatureCounts(name=name, mean=mean, episodes=each, true_returns=true_returns, lengths=lengths)]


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


PREDICTED, TRUE = "pred.txt", "true.txt"


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    name: str
    predicted: Array
    """[episodes, members]."""
    true_returns: Array | None


def read_predictions(path: Path) -> Predictions:
    """Give either file of the pair. The count of true returns tells episodes from members."""
    stem = path.name[: -len(PREDICTED)]
    predicted_path, true_path = path.with_name(stem + PREDICTED), path.with_name(stem + TRUE)
    for needed in (predicted_path, true_path):
        if not needed.is_file():
            raise FormatError(
                f"{path} needs {needed.name} beside it, to tell episodes from members. Copy both."
            )
    predicted, true = _read_column(predicted_path), _read_column(true_path)
    if len(predicted) % len(true):
        raise FormatError(
            f"{predicted_path} has {len(predicted)} predictions, which is not a multiple of the "
            f"{len(true)} episodes in {true_path.name}. One of them is cut off: write both again."
        )
    # The published scripts write -1 for a true return that they do not know.
    known, name = None if (true == -1).all() else true, stem.rstrip("_") or path.parent.name
    return Predictions(name=name, predicted=predicted.reshape(len(true), -1), true_returns=known)


def _read_column(path: Path) -> Array:
    rows = read_rows(path)
    if any(len(row) != 1 for row in rows):
        raise FormatError(f"{path} must hold one number per line, with a decimal point and no comma.")
    return np.concatenate(rows)


NOISE_TABLE_SUFFIX = "_batch_rewards.csv"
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
