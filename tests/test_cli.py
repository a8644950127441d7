import os
import subprocess
import sys

import pytest

from shared_ops.cli import COMMANDS, main


def test_help_lists_every_command_and_imports_nothing_heavy():
    script = (
        "import sys; from shared_ops.cli import main; main(['--help']);"
        "main(['train', 'classifier', '--help']);"
        "sys.exit(sorted({'torch', 'pandas', 'pydicom', 'numpy'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    assert "not a medical device" in done.stdout and "prompt_epochs" in done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train detector", "Usage: mammo train"),
        ("train detector data extra --output_dir out", "Too many positional arguments"),
        ("train detecter data --output_dir out", "Choose 'detector' or 'classifier'"),
        ("train detector data", "output_dir is not set"),
        ("train detector data --output_dir", "needs a value"),
        ("train detector absent --output_dir out --preset tiny", "absent"),
        ("train detector data --output_dir out --overlay nope", "cnn_only"),
        ("train detector data --output_dir out --device tpu", "use auto, cpu"),
        ("train detector data --overlay cnn_only --overlay=kernel_5", "given twice"),
        ("predict absent data --output_dir out", "absent has no run.json"),
        ("import mias absent", "output_dir"),
        ("check data --canvs 512,256", "Did you mean 'canvas'?"),
        ("compare a b --output_dir out", "data is not set"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as caught:
        main(line.split())
    assert message in caught.value.code and "\n" not in caught.value.code
    assert list(tmp_path.iterdir()) == []


def test_paths_reach_the_command_as_typed(few_phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a,b#1").symlink_to(few_phantoms)
    main(["import", "dicom", "a,b#1", "--output_dir", "1.10"])
    assert len((tmp_path / "1.10/manifest.csv").read_text().splitlines()) == 33


def test_help_ends_quietly_when_its_reader_has_left():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "shared_ops.cli", "train", "detector", "--help"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_demo_leaves_the_users_tables_alone(tmp_path):
    tables = [tmp_path / "new_studies/mine.csv", tmp_path / "new_studies/lesions.csv"]
    tables[0].parent.mkdir()
    for table in tables:
        table.write_text("mine")
    with pytest.raises(SystemExit, match="would be lost"):
        main(["demo", "--output_dir", str(tmp_path)])
    assert [table.read_text() for table in tables] == ["mine", "mine"]
