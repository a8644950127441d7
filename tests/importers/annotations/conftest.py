"""An export of one study, whose lesions the tests outline with other libraries."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import highdicom as hd
import numpy as np
import pandas as pd
import pytest
from pydicom import Dataset
from pydicom.sr.codedict import codes

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.selection import annotated_images
from shared_ops.importers import import_cohort
from shared_ops.phantoms import PhantomBreast, draw_view, phantom_dataset

SHAPE = (251, 189)  # so that a 1-bit frame ends in the middle of a byte


@dataclass
class View:
    path: Path
    dataset: Dataset
    box: tuple  # of the lesion in its pixels

    @property
    def uid(self):
        return str(self.dataset.SOPInstanceUID)

    @property
    def ring(self):
        left, top, right, bottom = self.box
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])

    @property
    def xywh(self):
        return [*self.box[:2], self.box[2] - self.box[0], self.box[3] - self.box[1]]

    def mask(self, box=None):
        left, top, right, bottom = box or self.box
        mask = np.zeros(SHAPE, np.uint8)
        mask[top:bottom, left:right] = 1
        return mask

    def change(self, **tags):
        for keyword, value in tags.items():
            self.dataset.pop(keyword) if value is None else setattr(self.dataset, keyword, value)
        self.dataset.save_as(self.path)


@pytest.fixture
def add_view(source):
    def add(name, patient="P1"):
        side, view = name.split("-")
        drawn = draw_view(PhantomBreast(side, "round mass"), view, seed=len(name), shape=SHAPE)
        dataset = phantom_dataset(drawn, patient_id=patient, monochrome1=side == "R")
        dataset.ImagerPixelSpacing = [0.1, 0.07]
        (source / patient).mkdir(exist_ok=True)
        dataset.save_as(source / patient / f"{name}.dcm")
        return View(source / patient / f"{name}.dcm", dataset, drawn.boxes[0])

    return add


@pytest.fixture
def views(add_view):
    """The right breast's are mirrored, and MONOCHROME1."""
    return {name: add_view(name) for name in ("L-CC", "L-MLO", "R-CC", "R-MLO")}


@pytest.fixture(params=["L-CC", "R-MLO"])
def either(request, views):
    return views[request.param]


@pytest.fixture
def view(views):
    return views["R-MLO"]


@pytest.fixture
def drawn(tmp_path):
    (tmp_path / "drawn").mkdir()
    return tmp_path / "drawn"


class Outlined:
    def __init__(self, folder, summary):
        self.folder, self.summary = folder, summary
        self.images = {one.path: one for one in load_cohort(folder, strict=True).images}
        self.used = {one.path for one in annotated_images(self.images.values())[0]}
        self.account = pd.read_csv(folder / "annotations.csv", dtype=str, keep_default_na=False)
        self.fates = list(self.account["fate"])
        self.lesions = [lesion for one in self.images.values() for lesion in one.lesions]

    def on(self, view):
        return self.images[view.path].lesions

    def has_only(self, view, *boxes, within=0.01):
        """The cohort's lesions are the view's own, or these boxes on it."""
        expected = sorted(boxes or [view.box])
        assert len(self.lesions) == len(expected), self.fates
        found = sorted(lesion.box for lesion in self.on(view))
        np.testing.assert_allclose(found, expected, atol=within)
        return self.on(view)[0]

    def refused(self, words):
        assert not self.lesions
        assert any(words in fate for fate in self.fates), self.fates


@pytest.fixture
def outlined(source, drawn, tmp_path):
    runs = itertools.count()

    def run(folder=source, annotations=drawn, **options):
        output = tmp_path / f"cohort{next(runs)}"
        summary = import_cohort("dicom", folder, output, annotations=str(annotations), **options)
        return Outlined(output, summary)

    return run


@pytest.fixture
def identity():
    """highdicom's arguments for a new object."""
    return lambda: {
        "series_instance_uid": hd.UID(),
        "sop_instance_uid": hd.UID(),
        "series_number": 7,
        "instance_number": 1,
        "manufacturer": "Viewer",
        "manufacturer_model_name": "Workstation",
        "software_versions": "1",
        "device_serial_number": "1",
    }


@pytest.fixture
def report(drawn, identity):
    """Write a TID 1500 report with highdicom. Each region is a graphic type and its points."""

    def write(view, *regions, name="report", by="Reader^One", finding=codes.SCT.Mass, **more):
        sr, image = hd.sr, view.dataset
        if by:
            person = sr.ObserverContext(
                codes.DCM.Person, sr.PersonObserverIdentifyingAttributes(by)
            )
            context = sr.ObservationContext(observer_person_context=person)
        else:
            device = sr.DeviceObserverIdentifyingAttributes(hd.UID(), name="OtherNet")
            observer = sr.ObserverContext(codes.DCM.Device, device)
            context = sr.ObservationContext(observer_device_context=observer)
        groups = [
            sr.PlanarROIMeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(hd.UID(), f"ROI {number}"),
                referenced_region=sr.ImageRegion(
                    form, np.array(points, float), sr.SourceImageForRegion.from_source_image(image)
                ),
                finding_type=finding,
            )
            for number, (form, points) in enumerate(regions or [("POLYLINE", view.ring)])
        ]
        content = sr.MeasurementReport(context, codes.SCT.Mammography, imaging_measurements=groups)
        document = sr.ComprehensiveSR([image], content[0], **identity(), **more)
        document.save_as(drawn / name)
        return document

    return write


@pytest.fixture
def coco(drawn):
    """Write a COCO file. Each picture is its name, its annotations, and perhaps other fields."""

    def write(*pictures, name="instances_default.json", contributor=""):
        images, annotations, kinds = [], [], {}
        for number, (file_name, own, *fields) in enumerate(pictures):
            size = {"height": SHAPE[0], "width": SHAPE[1]}
            images.append({"id": number, "file_name": file_name, **size, **dict(*fields)})
            for one in own:
                category = kinds.setdefault(one.get("kind", "mass"), len(kinds) + 1)
                keys = {"id": len(annotations), "image_id": number, "category_id": category}
                annotations.append({**keys, "segmentation": [], "iscrowd": 0, **one})
        categories = [{"id": number, "name": kind} for kind, number in kinds.items()]
        content = {"info": {"contributor": contributor}, "categories": categories}
        (drawn / name).write_text(
            json.dumps(content | {"images": images, "annotations": annotations})
        )

    return write
