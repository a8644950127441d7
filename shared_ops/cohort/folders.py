"""A cohort from the headers of a bare folder tree, such as a PACS export."""

import re
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from shared_ops.cohort.paths import Locator, walk
from shared_ops.cohort.records import Cohort, CohortImage, Skipped
from shared_ops.errors import UnusableImage, UserError
from shared_ops.reading import Header, read_header

HEAT_MAP_INDEX = ("heat_maps", "index.csv")
_COHORT_FILE = re.compile(
    r"(manifest|lesions|skipped|label_rule|cancers|terms(-\d+)?|annotations)"
    r"\.(csv|tsv|xls[xm]|txt|json)",
    re.I,
)


def index_files(source: Path) -> Cohort:
    """Every file under the folder `source`, or that one file, as an image or as skipped."""
    root = source if source.is_dir() else source.parent
    entries = sorted(
        (path.relative_to(root).as_posix(), path, reason)
        for path, reason in (walk(source) if source.is_dir() else [(source, "")])
    )
    if not entries:
        raise UserError(f"{source} holds no files. Give a folder of mammograms, or a manifest.")
    images, skipped = [], []
    # The whole header is the key, since some anonymisers give different images one UID.
    instances: dict[Header, str] = {}
    heat_maps = {path.parent for _, path, _ in entries if path.parts[-2:] == HEAT_MAP_INDEX}
    for name, path, reason in tqdm(entries, "Reading headers", unit="file", delay=2, disable=None):
        if path.parent in heat_maps:
            reason = "among the heat maps of an earlier prediction"
        if reason:
            skipped.append(Skipped(name, reason))
            continue
        try:
            header = read_header(path)
        except UnusableImage as error:
            skipped.append(Skipped(name, error.reason))
            continue
        if header.instance_uid and instances.setdefault(header, name) != name:
            skipped.append(Skipped(name, f"a duplicate: the same instance as {instances[header]}"))
        else:
            images.append(image_from_header(name, path, header))
    paths = {name: path for name, path, _ in entries}
    return Cohort(source, tuple(images), tuple(skipped), has_manifest=False, paths=paths)


def add_omitted_files(cohort: Cohort) -> Cohort:
    """List as skipped the files beside and below a manifest that it does not name."""
    root, reason = cohort.source.parent, f"not listed in {cohort.source.name}"
    locate, listed = Locator(root), {*cohort.paths.values(), *cohort.masks}
    omitted = {}
    for path, fault in sorted(walk(root)):
        name = path.relative_to(root).as_posix()
        is_own = path.parent == root and bool(_COHORT_FILE.fullmatch(path.name))
        is_hidden = "/." in f"/{name}"
        if not (fault or is_own or is_hidden) and (file := locate(name)) not in listed:
            omitted[name] = file
    return replace(
        cohort,
        skipped=(*cohort.skipped, *(Skipped(name, reason) for name in omitted)),
        paths={**cohort.paths, **omitted},
        omitted=frozenset(omitted),
    )


def image_from_header(name: str, path: Path, header: Header) -> CohortImage:
    return CohortImage(
        name,
        path,
        header,
        patient_id=header.patient_id or "",
        study_id=header.study_id or "",
        side=header.side or "",
        view=header.view or "",
    )
