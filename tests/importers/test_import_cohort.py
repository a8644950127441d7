import subprocess
import sys

import pytest

from shared_ops.cohort.tables import write_table
from shared_ops.errors import UserError
from shared_ops.importers import KINDS, describe_options, import_cohort, writer


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("cbis", {}, "Did you mean 'cbis-ddsm'"),
        ("dicom", {"outcome": "x.csv"}, "Did you mean 'outcomes'"),
        ("mias", {"labels": "x.csv"}, "options are: none"),
        (
            "dicom",
            {"labels": "absent.csv"},
            "labels cannot be .*absent.csv.*does not point to a file",
        ),
        ("dicom", {"window_days": "a year"}, "window_days cannot be .a year.*integer"),
        ("dicom", {"window_days": "90"}, "no effect without --outcomes"),
        ("dicom", {"complete_until": "1/2/2020"}, "complete_until.*YYYY-MM-DD"),
        ("dicom", {"complete_until": "2999-01-01"}, "in the future"),
        ("vindr", {"birads_as_label": "maybe"}, "birads_as_label cannot be .maybe.*boolean"),
    ],
)
def test_a_mistaken_kind_or_option_is_named(imported, kind, options, message):
    with pytest.raises(UserError, match=message):
        imported(kind, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_of_something_else_is_refused_and_nothing_is_written(source, tmp_path, kind):
    (source / "notes.txt").write_text("no images")
    with pytest.raises(UserError):
        import_cohort(kind, source, tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_a_used_output_folder_is_left_alone(source, dicom, tmp_path):
    dicom(source / "a")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/manifest.csv").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        import_cohort("dicom", source, tmp_path / "data")
    assert (tmp_path / "data/manifest.csv").read_text() == "mine"


def test_an_import_that_met_a_full_disk_can_be_run_again(source, dicom, tmp_path, monkeypatch):
    def fill_up(table, path):
        if path.name == "manifest.csv":
            raise OSError(28, "No space left on device")
        write_table(table, path)

    dicom(source / "a")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(writer, "write_table", fill_up)
        import_cohort("dicom", source, tmp_path / "data")
    assert not (tmp_path / "data/manifest.csv").exists()
    assert "Images: 1," in import_cohort("dicom", source, tmp_path / "data")
    with pytest.raises(UserError, match="not empty"):
        import_cohort("dicom", source, tmp_path / "data")


@pytest.mark.parametrize("kind", KINDS)
def test_the_help_explains_every_option(kind):
    assert "None" not in describe_options(kind)
    assert ("--window_days" in describe_options(kind)) == (kind == "dicom")


def test_only_the_importer_asked_for_is_loaded(source, dicom, tmp_path):
    dicom(source / "a")
    script = (
        "import sys; from shared_ops.importers import import_cohort;"
        "import_cohort('dicom', *sys.argv[1:]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, source, tmp_path / "data"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "shared_ops.importers.dicom" in loaded
    assert not loaded & {"torch", "monai", "omidb", "shared_ops.importers.cmmd"}
