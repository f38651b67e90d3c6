"""The options of `stress`, and the values that it is asked to try."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rollscope.errors import UsageError
from rollscope.options import Options, option, read_number

Value = bool | int | float | str
Asked = dict[str, list[Value]]
"""The values to try, by name. A name with none takes its usual ones."""
Vary = Mapping[str, Any] | Sequence[str] | str | None
MOST_VALUES = 200


@dataclass(frozen=True, kw_only=True)
class StressOptions(Options):
    derived: bool = option(
        True,
        "what the env works out from a varied number follows it, as CartPole's polemass_length does length",
        label="Derived values follow",
    )
    one_at_a_time: bool = option(False, "vary two names apart, and not in every combination", switch=True)


@dataclass(frozen=True, kw_only=True)
class BreakOptions(Options):
    drop: float = option(
        0.5,
        "a policy is broken once it has lost this share of its lead over random actions",
        high=1,
        exclusive=(0,),
        metavar="SHARE",
        step=0.1,
    )
    threshold: float | None = option(
        None,
        "a policy is broken once its mean score is worse than this, whatever random actions score",
        low=-(10**12),
        metavar="SCORE",
    )


def read_vary(vary: Vary) -> Asked:
    """
    >>> read_vary(["length=0.1:0.4:4", "hardcore=false,true", "push"])
    {'length': [0.1, 0.2, 0.3, 0.4], 'hardcore': [False, True], 'push': []}
    """
    pairs: Iterable[Sequence[Any]]
    if isinstance(vary, Mapping):
        pairs = vary.items()
    else:
        pairs = [str(text).partition("=")[::2] for text in ([vary] if isinstance(vary, str) else vary or ())]
    asked: Asked = {}
    for given, values in pairs:
        if (name := str(given).strip()) in asked:
            raise UsageError(f"{name} is varied twice. Give all of its values at once, as in {name}=1,2,5.")
        asked[name] = list(dict.fromkeys(_values(name, values)))
    return asked


def vary_texts(asked: Asked) -> list[str]:
    """What `read_vary` reads back."""
    return [f"{name}={','.join(map(str, values))}" if values else name for name, values in asked.items()]


def value_text(value: Value | None) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def vary_text(vary: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {value_text(value)}" for name, value in vary.items())


def _values(name: str, given: Any) -> list[Value]:
    if isinstance(given, str):
        given = (
            _range(name, given) if ":" in given else [_word(one) for one in given.split(",") if one.strip()]
        )
    given = given.tolist() if hasattr(given, "tolist") else given
    values = [
        one.item() if hasattr(one, "item") else one
        for one in (given if isinstance(given, Iterable) else [given])
    ]
    if len(values) > MOST_VALUES or not all(isinstance(one, str) or _is_number(one) for one in values):
        raise UsageError(
            f"{name} is given {values!r:.80}. Give up to {MOST_VALUES} finite numbers, or words."
        )
    return values


def _range(name: str, text: str) -> list[float]:
    parts: list[Any] = [read_number(part) for part in text.split(":")]
    if len(parts) != 3 or not all(map(_is_number, parts)) or parts[2] not in range(1, MOST_VALUES + 1):
        raise UsageError(
            f"{name}={text:.80} is not a range. Write NAME=LOW:HIGH:N, with N from 1 to {MOST_VALUES}, as in "
            f"{name}=0:4:5, or list the values, as in {name}=0,1,3."
        )
    low, high, count = parts
    steps = max(count - 1, 1)
    # Rounded, so that 0.3 is not 0.30000000000000004, nor 0 nearly so.
    digits = 12 - math.floor(math.log10(max(abs(low), abs(high)) or 1))
    return [round(low + (high - low) * place / steps, digits) + 0.0 for place in range(count)]


def _word(text: str) -> Any:
    return {"true": True, "false": False}.get(text.strip().lower(), read_number(text.strip()))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
