import os
import re
import shutil
import subprocess

import pydicom
import pytest

from shared_ops.outputs.combined import combine
from shared_ops.outputs.dicom import write_studies
from tests.outputs.dicom.helpers import (
    BREASTS,
    assert_valid,
    children,
    classified,
    detected,
    edit,
    needs_validators,
    texts,
    uid_of,
    write_study,
)

# Java's default limits are too low for the validator's own rules. PixelMed's scripts set these.
LIMITS = ("xpathExprGrpLimit", "xpathExprOpLimit", "xpathTotalOpLimit")
JAVA_OPTIONS = " ".join(["-XX:TieredStopAtLevel=1", *(f"-Djdk.xml.{one}=0" for one in LIMITS)])
MARKS = [("A/L-MLO", 5, 6, 7, 8, 0.6, True), ("A/R-MLO", 10, 20, 50, 80, 0.875, True)]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cad")
    paths, _ = write_study(folder, ImagerPixelSpacing=[0.5, 0.25])
    one_skipped = {"A/L-CC": "It is blank."}
    results = {
        "marks": [detected(paths, MARKS)],
        "no marks": [detected(paths)],
        "failed": [detected(paths, skipped=dict.fromkeys(paths, "It is blank."))],
        "partly": [detected(paths, skipped=one_skipped)],
        "partly, both": [detected(paths, MARKS, one_skipped), classified(paths, BREASTS[1:])],
        "breast only": [detected(paths), classified(paths, BREASTS)],
    }
    return paths, {name: write_studies(folder, combine(*one)) for name, one in results.items()}


def cad_of(files):
    (path,) = [path for path in files if path.name.startswith("CAD")]
    return path


def referred_to(report, reference):
    item = report
    for place in reference.ReferencedContentItemIdentifier[1:]:
        item = item.ContentSequence[place - 1]
    return item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID


@pytest.mark.skipif(not shutil.which("DicomSRValidator"), reason="needs Debian's pixelmed-apps")
@pytest.mark.parametrize("case", ["partly, both", "no marks", "failed"])
def test_pixelmed_finds_the_template_and_no_fault(cases, case):
    said = subprocess.run(
        ["DicomSRValidator", "-checkcontentitemorder", "-checktemplateid", cad_of(cases[1][case])],
        env=os.environ | {"JAVA_TOOL_OPTIONS": JAVA_OPTIONS},
        capture_output=True,
        text=True,
    ).stdout.splitlines()
    # Its own table spells "Failed Detections" and "Failed Analyses" with two spaces.
    assert [line for line in said if not re.search(r'concept name \("Failed  ', line)] == [
        "Found MammographyCADSR IOD",
        "Found Root Template TID_4000 (MammographyCADDocumentRoot)",
        "Root Template Validation Complete",
        "IOD validation complete",
    ]


@needs_validators
def test_every_case_passes_dciodvfy_and_dsrdump(cases):
    assert_valid([path for files in cases[1].values() for path in files if "PR" not in path.name])


@pytest.mark.parametrize(
    ("case", "findings", "detections", "analyses"),
    [
        ("marks", "All algorithms succeeded; with findings", "Succeeded", "Not Attempted"),
        ("no marks", "All algorithms succeeded; without findings", "Succeeded", "Not Attempted"),
        ("failed", "No algorithms succeeded; without findings", "Failed", "Not Attempted"),
        ("partly", "Not all algorithms succeeded; without findings", "Partially Succeeded", None),
        (
            "partly, both",
            "Not all algorithms succeeded; with findings",
            *["Partially Succeeded"] * 2,
        ),
        ("breast only", "All algorithms succeeded; with findings", "Succeeded", "Succeeded"),
    ],
)
def test_the_summaries_tell_silence_from_failure(cases, case, findings, detections, analyses):
    report = pydicom.dcmread(cad_of(cases[1][case]))
    said = [item.ConceptCodeSequence[0].CodeMeaning for item in report.ContentSequence[2:]]
    assert said == [findings, detections, analyses or "Not Attempted"]
    assert "it cannot find calcifications" in texts(report)


def test_the_failed_image_is_the_one_referred_to(cases):
    paths, files = cases
    report = pydicom.dcmread(cad_of(files["partly"]))
    (failed,) = children(
        report, "Summary of Detections", "Failed Detections", "Detection Performed"
    )
    assert [referred_to(report, one) for one in children(failed, None)] == [uid_of(paths["A/L-CC"])]


def test_a_finding_has_its_image_its_place_and_its_size(cases):
    paths, files = cases
    report = pydicom.dcmread(cad_of(files["marks"]))
    top, second = children(
        report,
        "CAD Processing and Findings Summary",
        "Individual Impression/Recommendation",
        "Single Image Finding",
    )
    for finding, name in [(top, "A/R-MLO"), (second, "A/L-MLO")]:
        for shape in ("Center", "Outline"):
            (reference,) = children(finding, shape, None)
            assert referred_to(report, reference) == uid_of(paths[name])
    assert children(top, "Center")[0].GraphicData == [30, 50]
    assert children(top, "Outline")[0].GraphicData == [10, 20, 50, 20, 50, 80, 10, 80, 10, 20]
    values = [
        children(top, name)[0].MeasuredValueSequence[0].NumericValue
        for name in ("Certainty of Finding", "Width", "Height")
    ]
    assert values == [87.5, 40 * 0.25, 60 * 0.5]


def test_no_size_is_given_without_a_spacing(tmp_path):
    paths, _ = write_study(tmp_path)
    edit(paths["A/R-MLO"], ImagerPixelSpacing=None)
    for path in write_studies(tmp_path, combine(detected(paths, MARKS[1:]))):
        written = texts(pydicom.dcmread(path))
        assert "Width" not in written and " mm" not in written
