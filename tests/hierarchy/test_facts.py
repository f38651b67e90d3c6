import numpy as np

from rollscope.formats.hierarchy_runs.actors import level_facts
from tests.hierarchy.runs import bot_transfer_run


def test_a_bot_transfer_run_is_inspected_without_its_body(tmp_path):
    options = {"env_args": {"k": 12}, "env_wrapper_args": {"policy": "gone"}}
    run = bot_transfer_run(
        tmp_path / "a/b/c", "AntMaze_High", kernel=np.zeros((6, 2)), bias=[0, 0], **options
    )
    facts = {fact.name: fact.value for fact in level_facts(run / "best_model.zip")}
    assert [facts[name] for name in ("Role", "Body", "Task", "k")] == ["high", "Ant", "maze", "12"]
    assert "6" in facts["Observations"] and facts["Its low level"].endswith("(no longer there)")
