"""From a PACS export or a public data set, as it stands on the disk, to a manifest."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from shared_ops.errors import UserError, suggestion
from shared_ops.files import check_claim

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
    from shared_ops.importers.terms import UnknownTerms
    from shared_ops.importers.writer import FILES, write_import
    from shared_ops.options import check

    importer = _importer(kind)
    settings = check(importer.Options, options)
    source, output_dir = Path(source).expanduser().resolve(), Path(output_dir).expanduser()
    if not (source.is_dir() or (source.is_file() and "annotations" in options)):
        raise UserError(f"{source} is not a folder. Give the folder that holds the images.")
    check_claim(output_dir, "import", FILES, "refuse", lambda _: ())
    try:
        found = importer.read(source, settings)
    except UnknownTerms as error:
        path = error.terms.write(output_dir)
        raise UserError(
            f"{error}\nEach unclear term is listed once in {path}. Fill in its column `meaning`, "
            f"and run the same command with --terms {path}"
        ) from None
    return write_import(found, source, output_dir)


def _importer(kind: str) -> ModuleType:
    name = kind.lower().replace("_", "-")
    if name not in KINDS:
        raise UserError(
            f"There is no importer {kind!r}.{suggestion(name, KINDS)} "
            f"The importers are: {', '.join(KINDS)}."
        )
    return import_module(f"{__name__}.{name.replace('-', '_')}")
