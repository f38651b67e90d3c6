import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.library import api
from rollscope.library.api import add_demo, add_folder, remove_folder
from rollscope.report.api import pin
from rollscope.rollouts.api import ROLLOUT_JOB, watch_folder
from rollscope.views.view import View
from rollscope.workspace.access import READ_ONLY_VARIABLE
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import recent_jobs


def launch(*policies):
    job = rollscope.start_rollout(*policies, env="CartPole-v1", episodes=3, max_steps=99, workers=1)
    job.wait()
    return job


def test_deleting_frees_only_what_nothing_else_uses(home, command, tmp_path):
    add_demo()
    demo = ROLLOUT_JOB.job(recent_jobs(ROLLOUT_JOB)[0].id)
    before = api.workspace_usage().parts["episodes"]
    both, noop = launch("noop", "random"), launch("noop")
    kept, gone = both.results()
    (trained := home / "training" / "agent.zip").parent.mkdir()
    trained.write_bytes(bytes(1234))
    (tmp_path / "large").write_bytes(bytes(500_000))
    (home / "training" / "elsewhere").symlink_to(tmp_path)
    pinned = pin(View(title="Kept", headline=kept.headline()))

    listed = command("workspace", "--json")[1]
    assert [result["id"] for result in listed["results"]] == [noop.id, both.id]
    assert listed["results"][1]["size"] == listed["parts"]["episodes"] - before > 0
    assert 1234 <= listed["parts"]["made"] < 2000 and listed["parts"]["pins"] > 0

    assert command("workspace", "--delete", both.id, "nothing")[0] == 2
    assert command("workspace", "--delete", demo.id)[0] == 2
    left = command("workspace", "--delete", both.id, "--json")[1]
    assert left["parts"]["episodes"] == before + listed["results"][0]["size"]
    assert len(noop.results()[0].episodes()) == 3
    with pytest.raises(UsageError, match="no rollout"):
        rollscope.find_rollout(gone.id)

    stored = api.stored_results()
    code, _, err = command("workspace", "--delete-all")
    assert code == 2 and "--yes" in err and api.stored_results() == stored != []
    emptied = command("workspace", "--delete-all", "--yes", "--json")[1]
    assert emptied["results"] == [] and emptied["parts"]["episodes"] == before
    assert all(one.episodes() for one in demo.results())
    assert trained.exists() and emptied["parts"]["pins"] == listed["parts"]["pins"] and pinned.title == "Kept"


def test_the_cap_on_films_is_kept_and_applied_at_once(home, command):
    (films := open_workspace().films.folder).mkdir()
    for name in "abc":
        (films / f"{name}.mp4").write_bytes(bytes(900_000))
    assert command("workspace", "--film-cap", 2, "--json")[1]["parts"]["films"] == 1_800_000
    assert "1.8 MB of at most 2 MB" in command("workspace")[1]
    assert command("workspace", "--film-cap", "nan")[0] == 2
    assert command("workspace", "--clear-films", "--json")[1]["parts"]["films"] == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda: rollscope.start_rollout("noop", env="CartPole-v1"),
        lambda: watch_folder("demo"),
        lambda: ROLLOUT_JOB.job("any").cancel(),
        lambda: add_folder("/no/such/folder"),
        lambda: remove_folder(DEMO_FOLDER),
        lambda: pin(View(title="Refused")),
        lambda: api.delete_results([]),
        api.delete_all_results,
        api.clear_films,
        lambda: api.set_film_cap(5),
    ],
)
def test_a_read_only_workspace_refuses_every_change(change, monkeypatch):
    monkeypatch.setenv(READ_ONLY_VARIABLE, "1")
    with pytest.raises(UsageError, match="read-only"):
        change()
