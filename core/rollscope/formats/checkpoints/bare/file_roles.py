"""Critics and target copies that were saved in files of their own, beside the policy."""

import re
from collections.abc import Collection
from pathlib import Path

_BOTH = re.compile(r"actor[-_]?critic")
_ACTOR = r"actor|policy|(?<![a-z])pi(?![a-z])"
_CRITIC = r"(q_?)?(critic(?!al)|crtic)"
_MAYBE_CRITIC = r"(?<![a-z])(value|vf|qf|q)(?![a-z])"
_TARGET = re.compile(r"target|(?<![a-z])(targ|tgt|next)(?![a-z])|(?<=_)t(?=\.)")
_TRAINED = re.compile(r"local|online|main|eval|policy|current|behaviou?r")


def is_named_critic(path: Path, *, one_output: bool) -> bool:
    """By the last role in its name. With more outputs than one, a `q` or `value` network picks actions."""
    critic = f"{_CRITIC}|{_MAYBE_CRITIC}" if one_output else _CRITIC
    *_, last = None, *re.finditer(f"(?P<actor>{_ACTOR})|{critic}", _words(path.name))
    return last is not None and not last["actor"]


def is_target_copy(name: str, beside: Collection[str]) -> bool:
    """Only if the network that it trails is there too. Alone, it is the best policy that is left."""
    if not _TARGET.search(name.lower()):
        return False
    own = _without(_TRAINED, _without(_TARGET, name))
    return any(_without(_TRAINED, other) == own and not _TARGET.search(other.lower()) for other in beside)


def critic_files(actor: str, beside: Collection[str]) -> list[str]:
    """Those whose names differ from the actor's in the role alone, or else in a twin's number too."""
    own = _without(_ACTOR, actor)
    for twin in ("", r"[-_]?[12](?!\d)"):
        role = f"({_CRITIC}|{_MAYBE_CRITIC}){twin}"
        named = (name for name in beside if name != actor and re.search(role, _words(name)))
        if found := sorted(name for name in named if _without(role, name) == own):
            return found
    return []


def _words(name: str) -> str:
    return _BOTH.sub("", name.lower())


def _without(role: str | re.Pattern[str], name: str) -> str:
    return re.sub(r"[-_ ]+", "_", re.sub(role, "_", _words(name))).strip("_").replace("_.", ".")
