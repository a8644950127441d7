"""From a PACS export or a public data set, as it stands on the disk, to a manifest."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from shared_ops.errors import UserError, suggestion
from shared_ops.files import require_empty

KINDS = ("dicom", "cbis-ddsm", "cmmd", "inbreast", "mias", "optimam", "rsna", "vindr")


def describe_options(kind: str) -> str:
    """The help for one kind: what it reads, and each option with its default."""
    importer = _importer(kind)
    lines = [
        f"  --{name:<16} {field.description}"
        + ("" if field.default is None else f" (default: {str(field.default).lower()})")
        for name, field in importer.Options.model_fields.items()
    ]
    return "\n".join([str(importer.__doc__), "", *(lines or ["It takes no options."])])


def import_cohort(kind: str, source: str | Path, output_dir: str | Path, **options: object) -> str:
    """Describe the images under `source` in a new folder `output_dir`, and return a summary.

    Each kind is a module here with a model `Options` and a function `read(source, options)`.
    """
    from shared_ops.importers.options import parse_options
    from shared_ops.importers.writer import write_import

    importer = _importer(kind)
    settings = parse_options(importer.Options, kind, options)
    source, output_dir = Path(source).expanduser().resolve(), Path(output_dir).expanduser()
    if not source.is_dir():
        raise UserError(f"{source} is not a folder. Give the folder that holds the images.")
    require_empty(output_dir)
    return write_import(importer.read(source, settings), source, output_dir)


def _importer(kind: str) -> ModuleType:
    name = kind.lower().replace("_", "-")
    if name not in KINDS:
        raise UserError(
            f"There is no importer {kind!r}.{suggestion(name, KINDS)} "
            f"The importers are: {', '.join(KINDS)}."
        )
    return import_module(f"{__name__}.{name.replace('-', '_')}")
