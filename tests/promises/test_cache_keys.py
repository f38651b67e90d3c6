"""A key that changes by accident makes every user run their episodes again."""

import json

import pytest

from rollscope.files import DEMO_FOLDER, existing_path
from rollscope.formats.scan import scan_paths
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.home import open_workspace
from rollscope.workspace.planning import plan_checkpoint

BUNDLES = sorted((DEMO_FOLDER / "results").glob("*/bundle.json"))


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.parent.name)
def test_a_stored_rollout_is_read_back_under_its_id(bundle):
    adopt_demo(workspace := open_workspace())
    ids = list(json.loads(bundle.read_text())["episodes"])
    assert ids and [workspace.rollouts.get(one).id for one in ids] == ids


def test_planning_the_demos_checkpoints_again_gives_their_keys(no_imports):
    adopt_demo(workspace := open_workspace())
    ids = json.loads((DEMO_FOLDER / "results/rollouts/bundle.json").read_text())["episodes"]
    stored = [one for one in map(workspace.rollouts.get, ids) if one.policy != "random"][::4]
    items = [scan_paths([existing_path(one.policy)])[0] for one in stored]
    planned = [plan_checkpoint(item, Overrides(), RolloutOptions()) for item in items]
    assert len(stored) > 5 and [one.key for one in planned] == [one.key for one in stored]
