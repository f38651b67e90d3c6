"""A table of the scores that count as 0 and as 1 on each task, such as random and human play."""

from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.tables import read_table

_LOW = ("low", "random", "min", "random_score")
_HIGH = ("high", "human", "expert", "max", "human_score")


def read_reference_scores(path: Path) -> dict[str, tuple[float, float]]:
    table = read_table(path, expect=(*names.TASK, *_LOW, *_HIGH))
    task, low, high = table.find(*names.TASK), table.find(*_LOW), table.find(*_HIGH)
    if task is None or low is None or high is None:
        raise FormatError(
            f"{path} has the columns {', '.join(table.columns)}. Reference scores need task, low and high."
        )
    bounds = zip(table.numbers(low).tolist(), table.numbers(high).tolist(), strict=True)
    return dict(zip(table.text(task), bounds, strict=True))
