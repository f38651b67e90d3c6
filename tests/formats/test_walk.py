import rollscope
from rollscope.files import DEMO_FOLDER
from rollscope.formats.walk import walk
from rollscope.hierarchy.families import find_runs


def test_links_are_followed_last_and_each_folder_comes_once(tmp_path):
    root = tmp_path / "runs"
    for name in ("runs/seed10", "runs/seed2", "runs/.git", "elsewhere/seed3"):
        (tmp_path / name).mkdir(parents=True)
    (root / "latest").symlink_to(root / "seed10")
    (root / "more").symlink_to(tmp_path / "elsewhere")
    (root / "seed2" / "up").symlink_to(tmp_path)
    folders = list(walk([root]))
    listed = [folder.path.relative_to(root).as_posix() for folder in folders if not folder.problems]
    assert listed == [".", "seed2", "seed10", "more", "more/seed3"]
    assert [path for folder in folders for path in folder.problems] == [root / "seed2" / "up"]


def test_linked_runs_are_found_by_every_reader(tmp_path):
    for name in ("hierarchy/low", "training"):
        (place := tmp_path / name).mkdir(parents=True)
        for run in (DEMO_FOLDER / name).iterdir():
            (place / run.name).symlink_to(run)
    linked, real = (list(find_runs(root / "hierarchy/low")) for root in (tmp_path, DEMO_FOLDER))
    assert [run.name for run in linked] == [run.name for run in real] != []
    linked, real = (rollscope.load_training(root / "training") for root in (tmp_path, DEMO_FOLDER))
    assert len(linked) == len(real) > 0
