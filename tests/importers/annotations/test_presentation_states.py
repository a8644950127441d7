import numpy as np
import pytest
from highdicom import pr
from pydicom import Dataset


@pytest.fixture
def state(drawn, identity):
    def write(view, *graphics, words=None, others=(), **tags):
        layer = pr.GraphicLayer("LAYER1", order=1)
        objects = [
            pr.GraphicObject(form, np.array(at, float), units) for form, at, units in graphics
        ]
        texts = [pr.TextObject(words, "PIXEL", anchor_point=(5, 5))] if words else None
        annotation = pr.GraphicAnnotation(
            [view.dataset], layer, graphic_objects=objects, text_objects=texts
        )
        document = pr.GrayscaleSoftcopyPresentationState(
            [view.dataset, *(one.dataset for one in others)],
            content_label="MARKED",
            content_creator_name="Reader^Two",
            graphic_layers=[layer],
            graphic_annotations=[annotation],
            **identity(),
        )
        document.update(tags)
        document.save_as(drawn / "state.dcm")
        return document

    return write


def test_pixel_units_are_stored_pixels_however_the_image_is_shown(either, state, outlined):
    turned = {"ImageRotation": 90, "ImageHorizontalFlip": "Y"}
    state(either, ("POLYLINE", either.ring, "PIXEL"), words="Mass", **turned)
    result = outlined()
    lesion = result.has_only(either)
    assert (lesion.kind, lesion.columns["drawn_by"]) == ("mass", "Reader^Two")
    assert result.fates == ["used", "it is text"]


@pytest.mark.parametrize("flip", "NY")
@pytest.mark.parametrize("turns", range(4))
def test_display_units_follow_the_zoom_rotation_and_flip(view, state, drawn, outlined, turns, flip):
    def shown(array):
        turned = np.rot90(array[10:240, 20:180], -turns)
        return turned[:, ::-1] if flip == "Y" else turned

    mask, (rows, columns) = shown(view.mask()), map(shown, np.indices(view.mask().shape) + 1)
    down, across = (np.array([at.min(), at.max() + 1]) for at in np.nonzero(mask))
    ring = np.c_[across[[0, 1, 1, 0, 0]], down[[0, 0, 1, 1, 0]]] / mask.shape[::-1]
    turned = {"ImageRotation": 90 * turns, "ImageHorizontalFlip": flip}
    document = state(view, ("POLYLINE", ring, "DISPLAY"), **turned)
    (area,) = document.DisplayedAreaSelectionSequence
    area.DisplayedAreaTopLeftHandCorner = [int(columns[0, 0]), int(rows[0, 0])]
    area.DisplayedAreaBottomRightHandCorner = [int(columns[-1, -1]), int(rows[-1, -1])]
    document.save_as(drawn / "state.dcm")
    outlined().has_only(view)


def test_a_circle_in_display_units_is_round(view, state, outlined):
    state(view, ("CIRCLE", np.divide([(50, 60), (60, 60)], (189, 251)), "DISPLAY"))
    outlined().has_only(view, (40, 50, 60, 70))


def test_a_graphic_for_all_images_needs_a_state_of_one(view, views, state, drawn, outlined):
    for others, count in [((), 1), ([views["R-CC"]], 0)]:
        document = state(view, ("POLYLINE", view.ring, "PIXEL"), others=others)
        del document.GraphicAnnotationSequence[0].ReferencedImageSequence
        document.save_as(drawn / "state.dcm")
        assert len(outlined().lesions) == count


def test_an_open_line_and_an_arrows_head_are_no_lesions(view, state, drawn, outlined):
    head = [(20, 20), (30, 20), (25, 30), (20, 20)]
    document = state(view, ("POLYLINE", view.ring[:4], "PIXEL"), ("POLYLINE", head, "PIXEL"))
    annotation, arrow = document.GraphicAnnotationSequence[0], Dataset()
    arrow.CompoundGraphicType, arrow.CompoundGraphicInstanceID = "ARROW", 4
    annotation.CompoundGraphicSequence = [arrow]
    annotation.GraphicObjectSequence[1].CompoundGraphicInstanceID = 4
    document.save_as(drawn / "state.dcm")
    outlined().refused("a line")


def test_free_text_does_not_become_a_kind(view, state, outlined):
    state(view, ("POLYLINE", view.ring, "PIXEL"), words="ask Dr Who")
    assert outlined().has_only(view).kind == "lesion"


def test_another_products_cad_marks_are_no_truth(view, state, outlined):
    state(view, ("POLYLINE", view.ring, "PIXEL"), SeriesDescription="R2 CAD")
    outlined().refused("no reader has accepted")


@pytest.mark.parametrize("maker", ["iCAD, Inc.", "ScreenPoint Medical", "Lunit"])
def test_a_cad_is_also_known_by_its_maker(view, state, outlined, maker):
    state(view, ("POLYLINE", view.ring, "PIXEL"), Manufacturer=maker)
    outlined().refused("no reader has accepted")
