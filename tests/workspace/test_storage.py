import sqlite3
from dataclasses import asdict, fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollscope.episode import Episode
from rollscope.errors import WorkspaceError
from rollscope.records import from_json
from rollscope.specs import EnvSpec, FileRef, PolicySpec, RolloutSpec, WrapperSpec
from rollscope.workspace.database import Database
from rollscope.workspace.episode_store import EpisodeStore
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes, read_episodes


def spec(path="a.zip", sha256="0" * 64, **options):
    policy = PolicySpec(kind="sb3", files={"model": FileRef(path=path, sha256=sha256)})
    env = EnvSpec(id="CartPole-v1", wrappers=(WrapperSpec(name="stack", kwargs={"size": 4}),))
    return RolloutSpec(policy=policy, env=env, **{"max_steps": 500, **options})


def episode(seed, length, film=None):
    rng = np.random.default_rng(seed)
    return Episode(
        seed=seed,
        actions=rng.integers(3, size=length),
        rewards=rng.normal(size=length),
        observations=rng.normal(size=(length + 1, 2)).astype(np.float32),
        signals={"probabilities": rng.random((length, 3))},
        truncated=True,
        success=bool(seed % 2),
        final_value=rng.normal(),
        film=film,
    )


def test_a_key_follows_content_and_options_but_not_paths():
    assert from_json(RolloutSpec, asdict(spec())) == spec()
    assert spec(path="moved.zip").key == spec().key
    others = [spec(sha256="1" * 64), spec(mode="sample"), spec(epsilon=0.1), spec(max_steps=9)]
    assert len({other.key for other in [spec(), spec(code={"mujoco": "4"}), *others]}) == 6


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 9), st.none() | st.binary(min_size=1))))
def test_episodes_round_trip(tmp_path, parts):
    written = [episode(*part) for part in parts]
    (tmp_path / "chunk.npz").write_bytes(encode_episodes(spec(), written))
    for before, after in zip(written, read_episodes(tmp_path / "chunk.npz"), strict=True):
        for field in fields(Episode):
            np.testing.assert_equal(getattr(after, field.name), getattr(before, field.name))


def add(store, episodes):
    store.add("key", encode_episodes(spec(), episodes), [EpisodeSummary.of(each) for each in episodes])


def test_an_episode_stored_twice_counts_once(tmp_path):
    store = EpisodeStore(Database(tmp_path / "index"), tmp_path)
    add(store, [episode(1, 2), episode(0, 2)])
    add(store, [episode(1, 5), episode(2, 5)])
    assert [(each.seed, each.length) for each in store.episodes("key", range(9))] == [(0, 2), (1, 2), (2, 5)]


def test_a_payload_cut_short_is_named_and_then_counts_as_missing(tmp_path):
    store = EpisodeStore(Database(tmp_path / "index"), tmp_path)
    add(store, [episode(0, 2)])
    [payload] = (tmp_path / "key").iterdir()
    payload.write_bytes(payload.read_bytes()[:200])
    with pytest.raises(WorkspaceError, match=payload.name):
        store.episodes("key", range(1))
    assert store.summaries("key", range(1)) == []


def test_a_newer_workspace_is_refused(tmp_path):
    with sqlite3.connect(tmp_path / "index") as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(WorkspaceError, match="newer Rollscope"):
        Database(tmp_path / "index")
