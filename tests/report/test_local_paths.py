import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollscope.files import DEMO_FOLDER
from rollscope.report.document import PathHider


@pytest.fixture(autouse=True)
def user(monkeypatch):
    monkeypatch.setenv("HOME", "/home/j doe")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/lab/secret/my runs/ppo/best.zip is cut.", "my runs/ppo/best.zip is cut."),
        ("It is in /lab/secret/my runs.", "It is in my runs."),
        ("/lab/secret/my runs2/best.zip'", "my runs2/best.zip'"),
        ("<b>/opt/secret/a.zip</b><br>/opt/secret/b.zip: 3", "<b>a.zip</b><br>b.zip: 3"),
        ("--statistics=/opt/secret/vec.pkl (/opt/secret/x)", "--statistics=vec.pkl (x)"),
        ("No such file: '/opt/top secret/a b.zip'", "No such file: 'a b.zip'"),
        ('roll_out("/opt/top secret/a.zip", seed=0)', 'roll_out("a.zip", seed=0)'),
        ("/home/j doe/secret/a.zip, ~/secret/b.zip, ~x/secret/c", "a.zip, b.zip, c"),
        ("Nothing in /home/j doe.", "Nothing in ~."),
        (r"C:\Users\secret\a.zip and \\server\secret\b.zip", "a.zip and b.zip"),
        (r"load('C:\\Users\\top secret\\a.zip')", "load('a.zip')"),
        ("file:///opt/secret/a.zip", "a.zip"),
        (f"{DEMO_FOLDER}/runs/ppo", "demo/runs/ppo"),
    ],
)
def test_paths_lose_their_folders(text, shown):
    assert PathHider(["/lab/secret/my runs", "/lab/secret/my runs/ppo", "/home", "/"]).text(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "ALE/Pong-v5, ppo/CartPole-v1_2 · 40k, hf:sb3/ppo-CartPole-v1",
        "https://example.org/paper/v2",
        "3 / 4 steps/s, G./#./S. and/or </b></i>",
        "%{customdata[0]}/%{y}/s",
        "demo/runs/ppo",
    ],
)
def test_what_is_not_a_local_path_stays(text):
    assert PathHider(["/runs"]).text(text) == text


def test_the_disk_says_where_a_path_with_spaces_ends(tmp_path):
    (folder := tmp_path / "top secret" / "more of it").mkdir(parents=True)
    assert PathHider([]).text(f"{folder}/a.zip fails in ppo/seed0.") == "a.zip fails in ppo/seed0."


def test_a_commands_paths_stay_distinct():
    words = ["rollout", "/lab/top secret/a/model.zip", "/lab/top secret/b/model.zip", "/x/demo/c.zip"]
    assert PathHider(["/x/demo"], words).everywhere(words)[1:] == [
        "a/model.zip",
        "b/model.zip",
        "./demo/c.zip",
    ]


names = st.text("abcé_-.+@1(", min_size=1, max_size=6).filter(lambda name: name.strip("."))


@given(
    st.lists(names, max_size=3), names, st.sampled_from(["{}", "at {}, then", "'{}'", "a={}", "<b>{}</b>"])
)
def test_no_folder_survives_wherever_the_path_stands(folders, name, sentence):
    path = "/".join(["", *folders, "SECRET", name])
    hidden = PathHider([]).everywhere({sentence.format(path): [{"text": [sentence.format(path)]}]})
    assert hidden == {sentence.format(name): [{"text": [sentence.format(name)]}]}
