"""The manual's commands, Python and links, as they are printed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import rollscope
from rollscope.cli.main import make_parser
from rollscope.files import DEMO_FOLDER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = {"README.md", "reference.md", "seeds.md"}
# These start a server, never end, or need another machine. They are only parsed.
NOT_RUN = re.compile(r"^(open|watch)\b|--cluster|--job-script|--device cuda|hf:|football")


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def commands_in(text):
    lines = re.findall(
        r"^(?:\w+=\S+ )*(?:\.venv/bin/)?rollscope (.*)", text.replace("\\\n", " "), re.MULTILINE
    )
    return [shlex.split(line, comments=True) for line in lines]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_command_parses():
    commands = [words for page in PAGES for _, text in blocks(page, "sh") for words in commands_in(text)]
    assert len(commands) > 30
    for words in commands:
        assert make_parser().parse_args(words).handler


def test_every_block_names_its_language():
    assert not [page.name for page in PAGES if blocks(page, "", "bash")]


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = PAGES[0].read_text(encoding="utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in listed]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in QUICK else pytest.mark.slow)
        for page in PAGES
        if blocks(page, "sh", "python")
    ],
)
def test_the_examples_run(page, command, tmp_path, monkeypatch):
    """The demo's runs stand in for `~/runs`. A block that opens with `# name.py` is saved as that file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(DEMO_FOLDER / "runs", tmp_path / "runs")
    names = {"__name__": "example"}
    for language, text in blocks(page, "sh", "python"):
        if text.startswith("# With your own"):
            continue
        if file := re.match(r"# (\w+\.py)\n", text):
            Path(file[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, names)
        for words in commands_in(text) if language == "sh" else ():
            if not NOT_RUN.search(" ".join(words)):
                expanded = [
                    part for word in words for part in ("*" in word and sorted(Path().glob(word))) or [word]
                ]
                code, _, error = command(*expanded)
                assert code == 0, f"{shlex.join(words)}\n{error}"


def test_every_public_name_and_command_is_listed():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    commands = make_parser()._subparsers._group_actions[0].choices
    assert not [name for name in rollscope.__all__ if f"{name}`" not in reference]
    assert not [name for name in commands if f"\n| `{name}" not in reference]
