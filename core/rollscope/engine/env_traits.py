"""What a probe found out about an env, and how a spec records it."""

from dataclasses import dataclass
from typing import Self

from rollscope.specs import RolloutSpec

# With spaces, so that no module can have these names. They are read out in a result's protocol.
_ORDER, _SEEDING, _FILMING = "episodes run", "episodes depend on", "filmed while"


@dataclass(frozen=True, kw_only=True)
class EnvTraits:
    side_by_side: bool = False
    """No trace of one episode could be found in another, so each may have an env of its own."""
    follows_seed: bool = False
    """The seed and the actions alone decide an episode."""
    films_live: bool = False
    """It draws frames, and an episode can be neither posed nor played again."""

    def as_code(self) -> dict[str, str]:
        """Entries for `RolloutSpec.code`."""
        return {
            _ORDER: "side by side" if self.side_by_side else "in order",
            _SEEDING: "the seed" if self.follows_seed else "more than the seed",
            **({_FILMING: "it runs"} if self.films_live else {}),
        }

    @classmethod
    def of(cls, spec: RolloutSpec) -> Self | None:
        """None for an env that needed no probe."""
        if _ORDER not in spec.code:
            return None
        return cls(
            side_by_side=spec.code[_ORDER] == "side by side",
            follows_seed=spec.code[_SEEDING] == "the seed",
            films_live=_FILMING in spec.code,
        )
