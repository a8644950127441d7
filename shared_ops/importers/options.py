"""The kinds of value that importers' options take."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, DirectoryPath, FilePath


def _existing(path: Path) -> Path:
    if not (path.is_file() or path.is_dir()):
        raise ValueError("there is no such file or folder")
    return path


_HOME = BeforeValidator(lambda path: Path(str(path)).expanduser().resolve())
File = Annotated[FilePath, _HOME]
FileOrFolder = Annotated[Path, AfterValidator(_existing), _HOME]
Folder = Annotated[DirectoryPath, _HOME]
