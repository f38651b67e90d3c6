"""What a checkpoint's files left open, and the answers that let it run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from rollscope.formats.plan import QuestionError
from rollscope.rollout_options import RolloutOptions
from rollscope.workspace.rollout_records import RolloutRecord


@dataclass(frozen=True, kw_only=True)
class Answer:
    label: str
    trial_score: float | None
    """Its mean return on seeds that are never reported."""
    arguments: Mapping[str, Any]
    """Of `start_rollout`: the same request, with this answer."""


def stored_answers(error: QuestionError, options: RolloutOptions) -> dict[str, Any]:
    """For the `proof` of the record that was refused."""
    answers = []
    for one in error.answers:
        given = {name: value for name, value in asdict(one.overrides).items() if value not in (None, {})}
        answers.append(
            asdict(Answer(label=one.label, trial_score=one.trial_score, arguments=asdict(options) | given))
        )
    return {"answers": answers}


def is_question(record: RolloutRecord) -> bool:
    return "answers" in record.proof


def answers_to(record: RolloutRecord) -> list[Answer]:
    return [Answer(**one) for one in record.proof.get("answers", ())]
