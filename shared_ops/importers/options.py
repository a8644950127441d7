"""The kinds of value that importers' options take."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, DirectoryPath, FilePath

_HOME = BeforeValidator(lambda path: Path(str(path)).expanduser().resolve())
File = Annotated[FilePath, _HOME]
Folder = Annotated[DirectoryPath, _HOME]
