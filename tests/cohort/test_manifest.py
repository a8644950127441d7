import pytest

from shared_ops.cohort.loading import load_cohort, survey_cohort
from shared_ops.errors import UserError


def identities(folder):
    images = load_cohort(folder, strict=True).images
    return [(image.patient_id, image.study_id, image.side, image.view) for image in images]


def test_cells_win_and_the_header_fills_the_rest(data, dicom):
    dicom("one")
    dicom("two", StudyInstanceUID="1.2.4")
    folder = data("image,patient_id,study_id,side,view\none,007,s,Right,mlo\ntwo,,,,\n")
    assert identities(folder) == [("007", "s", "R", "MLO"), ("P1", "1.2.4", "L", "CC")]


def test_ids_that_look_alike_stay_apart(data):
    folder = data("image,patient_id\na.png,007\nb.png,7\nc.png,NA\n")
    assert [row[0] for row in identities(folder)] == ["007", "7", "NA"]


def test_an_accent_saved_in_two_ways_makes_no_second_patient_or_site(data):
    folder = data(
        "image,patient_id,site\na.png,Zo\u00eb,Gen\u00e8ve\nb.png,Zoe\u0308,Gene\u0300ve\n"
    )
    images = load_cohort(folder, strict=True).images
    assert len({(image.patient_id, image.columns["site"]) for image in images}) == 1


def test_an_id_that_a_spreadsheet_rounded_is_refused(data):
    with pytest.raises(UserError, match="rounded by a spreadsheet"):
        identities(data("image,patient_id\na.png,1.23457E+11\n"))


def test_a_windows_path_is_found_and_keeps_its_spelling(data, dicom):
    path = dicom("Images/one.dcm")
    cohort = load_cohort(data("image,Site\nimages\\ONE.dcm,Oslo\n"), strict=True)
    (image,) = cohort.images
    assert image.path.samefile(path)
    assert (image.image, image.columns) == ("images\\ONE.dcm", {"Site": "Oslo"})
    assert cohort.paths[image.image] == image.path


@pytest.mark.parametrize("cell", ["gone.png", "x" * 5000, "a.png/b", "."])
def test_a_path_to_no_file_is_a_bad_row(data, cell):
    with pytest.raises(UserError, match=r"row 2.*no such file"):
        identities(data(f"image\n{cell}\n"))


def test_the_label_rule_is_read_from_beside_the_manifest(data):
    folder = data()
    (folder / "label_rule.txt").write_text("Biopsy within a year.\n")
    assert load_cohort(folder, strict=True).label_rule == "Biopsy within a year."
    assert load_cohort(folder, strict=True).label_settings is None


def test_the_settings_of_a_label_rule_can_hold_no_text(data):
    settings = data() / "label_rule.json"
    settings.write_text('{"importer": "mias"}')
    assert "Info.txt" in load_cohort(settings.parent, strict=True).label_settings.describe()
    for text in ('{"importer": "mrn9912"}', '{"importer": "mias", "note": "mrn9912"}'):
        settings.write_text(text)
        with pytest.raises(UserError, match="json is not as"):
            load_cohort(settings.parent, strict=True)


def test_two_columns_that_disagree_on_the_side_are_refused(data):
    folder = data("image,side,Laterality\na.png,L,Left\nb.png,L,R\n")
    assert survey_cohort(folder)[1] == [
        "manifest.csv, row 3 (b.png): side is L but Laterality is R; keep one column"
    ]


def test_files_that_the_manifest_omits_are_listed(data, dicom):
    folder = data(lesions="image,mask\na.png,masks/../mask.png\n")
    dicom("new/IM1")
    dicom("annotations.dcm")
    (folder / "terms-2.csv").touch()
    (folder / "masks").mkdir()
    (folder / "mask.png").write_bytes((folder / "a.png").read_bytes())
    (folder / ".DS_Store").touch()
    cohort, _ = survey_cohort(folder)
    omitted = ["annotations.dcm", "c.png", "new/IM1"]
    assert dict(cohort.skipped) == dict.fromkeys(omitted, "not listed in manifest.csv")
    assert cohort.paths["new/IM1"] == folder / "new/IM1"
    assert not survey_cohort(folder / "manifest.csv")[0].skipped
