import json
import math

import pytest

from rollscope.workspace.rollout_records import RolloutRecord

REFUSED = {"name": "a", "policy": "a.zip", "spec": None, "first_seed": 0, "episodes": 2, "critic": {}}
ANSWER = {"label": "relu", "trial_score": None, "arguments": {"activation": "relu"}}


@pytest.mark.parametrize("proof", [{}, {"answers": []}, {"answers": [ANSWER]}])
def test_a_refused_rollout_is_written_as_it_was_read(proof):
    record = RolloutRecord.from_json(REFUSED | {"proof": proof})
    assert (record.proof, record.critic, record.is_question) == (None, None, bool(proof))
    written = json.loads(json.dumps(record.to_json()))
    assert (written["proof"], written["critic"]) == (proof, {}) and "answers" not in written


def test_an_older_record_opens_without_the_later_fields_and_with_an_infinite_env_argument():
    logged = {"returns": [1.5], "step": None, "source": "monitor.csv", "kind": "training"}
    proof = {"logged": logged, "overrides": {"env_kwargs": {"healthy_z_range": [0, math.inf]}}}
    record = RolloutRecord.from_json(REFUSED | {"proof": proof, "critic": {"gamma": 0.9}})
    assert (record.proof.logged.returns, record.proof.logged.lengths) == ((1.5,), ())
    assert record.overrides.env_kwargs == {"healthy_z_range": [0, math.inf]} and record.critic.gamma == 0.9
    assert RolloutRecord.from_json(json.loads(json.dumps(record.to_json()))) == record
