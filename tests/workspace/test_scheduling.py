from hypothesis import given
from hypothesis import strategies as st

from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec
from rollscope.workspace.chunks import ChunkResult
from rollscope.workspace.scheduling import ChunkScheduler

FAST = {"simulator": "arrays", "network": "numpy"}


def spec(key, env="CartPole-v1", code=None):
    policy = PolicySpec(kind="sb3", options={"name": key})
    return RolloutSpec(policy=policy, env=EnvSpec(id=env), max_steps=500, code=code or {})


def play(scheduler, *, seconds_each=0.01, bytes_each=100, batch_size=16):
    calls = []
    while scheduler:
        calls.append(scheduler.next())
        for chunk in calls[-1]:
            count = len(chunk.seeds)
            cost = {"payload": bytes(bytes_each * count), "seconds": seconds_each * count}
            scheduler.finished(chunk, ChunkResult(**cost, summaries=[], error=None, batch_size=batch_size))
    assert scheduler.next() == []
    return calls


def sizes(episodes, code=None, **costs):
    scheduler = ChunkScheduler({"a": range(episodes)}, {"a": spec("a", code=code)}, 2)
    return [len(chunk.seeds) for (chunk,) in play(scheduler, **costs)]


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 300), max_size=120), st.booleans()), max_size=30),
    st.integers(1, 9),
    st.sampled_from([1e-5, 0.01, 100]),
)
def test_every_seed_is_scheduled_exactly_once(policies, workers, seconds_each):
    missing = {str(key): sorted(seeds) for key, (seeds, _) in enumerate(policies)}
    specs = {str(key): spec(key, code=FAST if fast else {}) for key, (_, fast) in enumerate(policies)}
    scheduled = {key: [] for key in missing}
    for call in play(ChunkScheduler(missing, specs, workers), seconds_each=seconds_each):
        assert len(call) == 1 or all(specs[chunk.key].code == FAST for chunk in call)
        for chunk in call:
            assert chunk.seeds
            scheduled[chunk.key] += chunk.seeds
    assert scheduled == missing


def test_a_few_episodes_of_every_policy_come_first():
    scheduler = ChunkScheduler(dict.fromkeys("abc", range(50)), {key: spec(key) for key in "abc"}, 2)
    assert play(scheduler)[:3] == [[(key, range(4))] for key in "abc"]


def test_chunks_follow_what_episodes_cost_in_time_and_in_bytes():
    assert max(sizes(2000, seconds_each=0.01)) == 192
    assert max(sizes(2000, seconds_each=0.2)) == 16
    assert max(sizes(100, seconds_each=60)) == 4
    assert max(sizes(40, seconds_each=0.01, bytes_each=2_000_000)) == 5


def test_chunks_on_arrays_stay_large_on_a_busy_machine():
    assert sizes(2000, FAST, seconds_each=1)[:3] == [20, 400, 400]


def test_the_default_request_is_shared_between_the_workers():
    assert sizes(20) == [4, 10, 6]


def test_only_checkpoints_on_one_env_are_stacked_and_the_first_goes_alone():
    specs = {str(key): spec(key, ("CartPole-v1", "Acrobot-v1")[key % 2], FAST) for key in range(180)}
    first, *rest = play(ChunkScheduler(dict.fromkeys(specs, range(20)), specs, 2), batch_size=20)
    assert first == [("0", range(20))] and max(map(len, rest)) == 20 and len(rest) < 20
    assert all(len({specs[chunk.key].env.id for chunk in call}) == 1 for call in rest)


def test_a_dropped_policy_is_scheduled_no_more():
    scheduler = ChunkScheduler(dict.fromkeys("ab", range(30)), {key: spec(key) for key in "ab"}, 1)
    (chunk,) = scheduler.next()
    scheduler.drop(chunk.key)
    scheduler.drop(chunk.key)
    assert {chunk.key for call in play(scheduler) for chunk in call} == {"b"}
