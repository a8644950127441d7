import pytest

from shared_ops.errors import UserError
from shared_ops.files import claiming, replacing, write_text


def job(folder, files, name="predict", **options):
    with claiming(folder, name, **options):
        for file, text in files.items():
            write_text(folder / file, text)


def content(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_job_replaces_its_own_files_and_leaves_all_others(tmp_path):
    job(tmp_path, {"a.csv": "1", "maps/1.png": "1", "maps/2.png": "1", "edited.csv": "1"})
    (tmp_path / "maps" / "3.png").write_text("mine")
    (tmp_path / "edited.csv").write_text("2")
    job(tmp_path, {"check.txt": "1"}, "check")
    job(tmp_path, {"a.csv": "2", "maps/1.png": "2"})
    assert content(tmp_path) == {
        "a.csv": "2",
        "maps/1.png": "2",
        "maps/3.png": "mine",
        "edited.csv": "2",
        "check.txt": "1",
    }


@pytest.mark.parametrize("author", ["the user", "another job", "the job, then the user"])
def test_a_file_of_somebody_else_is_refused(tmp_path, author):
    if "job" in author:
        job(tmp_path, {"a.csv": "0"}, "evaluate" if author == "another job" else "predict")
    if "user" in author:
        (tmp_path / "a.csv").write_text("1")
    before = content(tmp_path)
    with pytest.raises(UserError, match=r"a\.csv was not written by `mammo predict`"):
        job(tmp_path, {"a.csv": "2"})
    assert content(tmp_path) == before


def test_a_named_file_is_refused_before_any_work(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(UserError, match=r"a\.csv"):
        job(tmp_path, {"b.csv": "1"}, names=["a.csv"])
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_leftovers_are_accepted_and_a_finished_result_is_not(tmp_path):
    with pytest.raises(KeyboardInterrupt), claiming(tmp_path, "pack", again="refuse"):
        write_text(tmp_path / "first/a", "1")
        write_text(tmp_path / "b", "1")
        (tmp_path / "first" / ".partial-0123-c").write_text("half")
        raise KeyboardInterrupt
    job(tmp_path, {"b": "2"}, "pack", again="refuse")
    assert content(tmp_path) == {"b": "2"} and not (tmp_path / "first").exists()
    with pytest.raises(UserError, match="not empty"):
        job(tmp_path, {"b": "3"}, "pack", again="refuse")


def test_a_resumed_job_keeps_its_files(tmp_path):
    job(tmp_path, {"a": "1", "b": "1"}, again="resume")
    job(tmp_path, {"b": "2"}, again="resume")
    assert content(tmp_path) == {"a": "1", "b": "2"}


def test_a_folder_without_a_ledger_is_recognised(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("0")
    job(tmp_path, {"a": "1"}, recognise=lambda folder: [folder / name for name in "abz"])
    assert content(tmp_path) == {"a": "1", "c": "0"}


def test_a_shared_file_belongs_to_no_job(tmp_path):
    with claiming(tmp_path, "predict"), replacing(tmp_path / "entry", shared=True) as partial:
        partial.write_text("1")
    job(tmp_path, {})
    assert content(tmp_path) == {"entry": "1"}


def test_a_second_writer_is_kept_out(tmp_path):
    with claiming(tmp_path, "predict"), pytest.raises(UserError, match="Another process"):
        job(tmp_path, {})
