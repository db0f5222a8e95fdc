import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

from orthoseg.datasets import rle
from orthoseg.datasets.coco import read_coco, write_coco
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.datasets.shapes import ellipse, outline_label
from orthoseg.errors import OrthosegError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def whole(label, height, width):
    mask = np.zeros((height, width), bool)
    mask[label.row : int(label.box[3]), label.col : int(label.box[2])] = label.mask
    return mask


def coco_file(folder, *annotations, **rest):
    cv2.imwrite(str(folder / "a.png"), np.zeros((30, 40, 3), np.uint8))
    document = {
        "images": [{"id": 5, "file_name": "C:\\photos\\a.png", "width": 40, "height": 30}],
        "categories": [{"id": 3, "name": "kale"}],
        "annotations": [{"id": 7, "image_id": 5, "category_id": 3} | a for a in annotations],
    }
    (folder / "a.json").write_text(json.dumps(document | rest), encoding="utf-8-sig")
    return folder / "a.json"


def test_polygons_have_the_pixels_that_pycocotools_gives():
    rng = np.random.default_rng(0)
    for trial in range(300):
        corners = rng.uniform(-8, 48, (rng.integers(3, 9), 2)).round(trial % 3)
        expected = coco_mask.decode(coco_mask.frPyObjects([corners.ravel().tolist()], 30, 40))
        if expected.any():
            assert (whole(outline_label([corners], 30, 40), 30, 40) == expected[..., 0]).all()


def test_small_polygons_keep_their_area():
    centres = np.random.default_rng(0).uniform(10, 20, (200, 2))
    areas = [outline_label([ellipse(x, y, 4, 4)], 30, 30).mask.sum() for x, y in centres]
    assert np.mean(areas) == pytest.approx(np.pi * 16, rel=0.01)


@given(arrays(bool, (23, 9)))
def test_run_lengths_agree_with_pycocotools(mask):
    text = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert rle.encode((mask, 0, 0), 23, 9)["counts"] == text
    for counts in (text, rle.run_lengths((mask, 0, 0), 23, 9)):
        part, _, col = rle.decode({"size": [23, 9], "counts": counts})
        assert part.sum() == mask.sum()
        assert (part == mask[: len(part), col : col + part.shape[1]]).all()


def test_every_kind_of_label_survives_writing(tmp_path):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 255, (30, 40, 3), np.uint8)
    labels = (
        Label.from_mask(rng.random((9, 7)) > 0.4, 3, 20, label=1),
        outline_label([[2, 2, 12.5, 3, 8, 14]], 30, 40),
        Label((1.5, 2, 9, 8), crowd=True, attributes={"occlusion": "low"}),
        Label((5.5, 6, 5.5, 6)),
    )
    image = LabelledImage("x/a.tif", 40, 30, pixels, labels, "bed", rng.random((30, 40)) > 0.5)
    namesake = LabelledImage("y/a.tif", 40, 30, 255 - pixels)
    write_coco(LabelSet(("kale", "weed"), (image, namesake)), tmp_path / "all.json")

    read = read_coco(tmp_path / "all.json")
    assert read.classes == ("kale", "weed")
    assert (read.images[0].pixels() == pixels).all()
    assert (read.images[1].pixels() == 255 - pixels).all()
    assert read.images[0].group == "bed"
    assert (read.images[0].complete == image.complete).all()
    for before, after in zip(labels, read.images[0].labels, strict=True):
        assert (before.box, before.label, before.crowd) == (after.box, after.label, after.crowd)
        assert before.attributes == after.attributes
        assert np.array_equal(before.mask, after.mask)


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "pairs of numbers"),
        ({"segmentation": [[1, 2, 1e12, 4, 5, 6]]}, "far outside"),
        ({"segmentation": {"size": [30, 40], "counts": [5, 5]}}, "do not fill"),
        ({"segmentation": {"size": [10, 10], "counts": [50, 50]}}, "image's size"),
        ({"bbox": [1, 1, -4, 4]}, "bbox"),
        ({"bbox": [1, 1, float("nan"), 4]}, "numbers"),
        ({"bbox": [1, 1, 4, 4], "image_id": 9}, "image, 9"),
        ({"bbox": [1, 1, 4, 4], "category_id": 9}, "category, 9"),
        ({}, "neither"),
    ],
)
def test_a_malformed_label_is_named(tmp_path, annotation, cause):
    with pytest.raises(OrthosegError, match=rf"a\.json, annotation 7: .*{cause}"):
        read_coco(coco_file(tmp_path, annotation))


@pytest.mark.parametrize("annotation", [{"bbox": [50, 1, 4, 4]}, {"segmentation": [[1, 1, 5, 5]]}])
def test_a_label_that_marks_nothing_is_named_and_left_out(tmp_path, caplog, annotation):
    read = read_coco(coco_file(tmp_path, annotation, {"id": 8, "bbox": [1, 1, 4, 4]}))
    assert [label.box for label in read.images[0].labels] == [(1, 1, 5, 5)]
    assert "a.json, annotation 7" in caplog.text


def test_a_brushed_cvat_mask_is_one_plant(tmp_path):
    brushed = {"segmentation": {"size": [30, 40], "counts": [35, 5, 1160]}, "iscrowd": 1}
    assert read_coco(coco_file(tmp_path, brushed)).images[0].labels[0].crowd
    cvat = coco_file(tmp_path, brushed, licenses=[{"name": "", "id": 0, "url": ""}])
    assert not read_coco(cvat).images[0].labels[0].crowd


def test_an_image_with_no_stated_size_is_measured(tmp_path):
    path = coco_file(tmp_path, images=[{"id": 5, "file_name": "a.png", "width": None}])
    assert [(image.width, image.height) for image in read_coco(path).images] == [(40, 30)]


def test_a_newer_format_and_a_missing_image_are_refused(tmp_path):
    with pytest.raises(OrthosegError, match="newer"):
        read_coco(coco_file(tmp_path, info={"orthoseg_format_version": 2}))
    with pytest.raises(OrthosegError, match=r"a\.png, which is not in"):
        read_coco(coco_file(tmp_path), tmp_path / "elsewhere")


def test_jpeg_bytes_are_not_blown_up_into_png(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    jpeg = cv2.imencode(".jpg", pixels)[1].tobytes()
    write_coco(LabelSet(("kale",), (LabelledImage("a.png", 40, 30, jpeg),)), tmp_path / "a.json")
    [image] = read_coco(tmp_path / "a.json").images
    assert (image.source.name, image.source.read_bytes()) == ("a.jpg", jpeg)
