from copy import deepcopy

import highdicom as hd
import numpy as np
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

ELSEWHERE = (10, 200, 30, 215)


@pytest.fixture
def seg(drawn, identity):
    """`masks` are rows x columns x segments."""

    def write(view, masks, form="BINARY", labels=("Segment 1",), algorithm=None, **more):
        segments = [
            hd.seg.SegmentDescription(
                number,
                label,
                codes.SCT.Tissue,
                codes.SCT.Tissue,
                "AUTOMATIC" if algorithm else "MANUAL",
                algorithm
                and hd.AlgorithmIdentificationSequence(
                    algorithm, codes.DCM.ArtificialIntelligence, "1"
                ),
            )
            for number, label in enumerate(labels, 1)
        ]
        document = hd.seg.Segmentation(
            [view.dataset],
            np.atleast_3d(masks)[None],
            form,
            segments,
            content_creator_name="Reader^Three",
            **identity(),
            **more,
        )
        document.save_as(drawn / "seg.dcm")
        return document

    return write


def test_a_one_bit_mask_lands_on_the_lesion(either, seg, outlined):
    assert seg(either, either.mask()).BitsAllocated == 1
    lesion = outlined().has_only(either)
    assert (lesion.kind, lesion.columns["drawn_by"]) == ("lesion", "Reader^Three")


@pytest.mark.parametrize(
    ("form", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
    ],
)
def test_each_segment_is_used_or_listed(view, seg, outlined, form, syntax):
    masks = [view.mask((0, 0, 50, 50)), view.mask(), 0 * view.mask(), view.mask(ELSEWHERE)]
    labels = ["Pectoral muscle", "Breast mass", "Segment 3", "Calcifications"]
    seg(view, np.dstack(masks), form, labels, transfer_syntax_uid=syntax)
    result = outlined()
    result.has_only(view, view.box, ELSEWHERE)
    assert result.fates == ["its name says that it is no lesion", "used", "it is empty", "used"]
    assert view.path in result.used


def test_a_models_probabilities_are_cut_half_way_and_stay_a_models(view, seg, outlined):
    levels = np.maximum(0.6 * view.mask(), 0.4 * view.mask(ELSEWHERE))
    seg(view, levels, "FRACTIONAL", algorithm="OtherNet")
    lesion = outlined().has_only(view)
    assert (lesion.model_labelled, lesion.columns["drawn_by"]) == (True, "OtherNet")


def test_near_parts_of_a_segment_are_one_lesion_and_far_ones_two(view, seg, outlined):
    seg(view, view.mask() | view.mask(ELSEWHERE) | view.mask((32, 200, 40, 205)))
    outlined().has_only(view, view.box, (10, 200, 40, 215))


def test_each_frame_goes_to_its_own_image(view, views, seg, drawn, outlined):
    other = views["L-CC"]
    document = seg(view, np.dstack([view.mask(), other.mask()]), labels=["mass", "mass"])
    frames = document.PerFrameFunctionalGroupsSequence
    second = frames[1] = deepcopy(frames[1])
    second.SegmentIdentificationSequence[0].ReferencedSegmentNumber = 1
    second.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID = other.uid
    document.save_as(drawn / "seg.dcm")
    result = outlined()
    assert [[one.box for one in result.on(each)] for each in (view, other)] == [
        [view.box],
        [other.box],
    ]


def test_a_mask_on_another_grid_is_not_placed(view, seg, drawn, outlined):
    document = seg(view, view.mask())
    document.Rows, document.Columns = document.Columns, document.Rows
    document.save_as(drawn / "seg.dcm")
    outlined().refused("cropped, resized or turned")


def test_a_segment_that_a_network_helped_to_draw_is_model_labelled(view, seg, drawn, outlined):
    document = seg(view, view.mask(), algorithm="OtherNet")
    document.SegmentSequence[0].SegmentAlgorithmType = "SEMIAUTOMATIC"
    document.save_as(drawn / "seg.dcm")
    assert outlined().has_only(view).model_labelled
