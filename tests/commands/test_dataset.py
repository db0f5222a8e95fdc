import json

import cv2
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from pycocotools.coco import COCO

import orthoseg
from orthoseg.cli.main import main
from orthoseg.commands.dataset import dataset
from orthoseg.datasets.classes import class_coverage, class_gini
from orthoseg.datasets.coco import read_coco, write_coco
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.errors import OrthosegError
from tests.labelled_fields import (
    CRS,
    GreenDiscs,
    crowns,
    ground_box,
    is_green,
    orchard_pixels,
    save_layer,
    write_orchard,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def green_pixels(path):
    return sum(is_green(image.pixels()).sum() for image in read_coco(path).images)


def leaf_masks(folder, count=5):
    """Two plants of two leaves, and a seedling too small for a patch."""
    leaves = np.zeros((64, 128), np.uint8)
    leaves[4:34, 4:20], leaves[4:34, 20:40], leaves[20:60, 70:90], leaves[20:60, 90:99] = 1, 2, 3, 4
    leaves[2:8, 120:126] = 5
    for name, picture in {
        "images": 255 - leaves,
        "leaf_instances": leaves,
        "plant_instances": (leaves + 1) // 2,
    }.items():
        (folder / name).mkdir()
        for number in range(count):
            cv2.imwrite(str(folder / name / f"{number}.png"), picture)
    return folder / "images", folder / "leaf_instances"


def test_a_mosaic_becomes_tiles_that_pycocotools_reads(tmp_path):
    points = write_orchard(tmp_path / "a.tif", 6, 6)
    layer = save_layer(tmp_path / "a.gpkg", crowns(points))
    arguments = ["dataset", "--data", str(tmp_path / "a.tif"), str(layer), "--tile-size", "100"]
    result = CliRunner().invoke(main, [*arguments, "-o", str(tmp_path / "out")])
    assert "all.json: 9 images" in result.output
    coco = COCO(tmp_path / "out/all.json")
    labelled = sum(coco.annToMask(annotation).sum() for annotation in coco.anns.values())
    assert labelled == pytest.approx(green_pixels(tmp_path / "out/all.json"), rel=0.03)
    assert (
        "--overwrite" in CliRunner().invoke(main, [*arguments, "-o", str(tmp_path / "out")]).output
    )


def test_a_split_mosaic_shows_each_labelled_plant_once_and_no_other(tmp_path):
    points = write_orchard(tmp_path / "a.tif", 6, 6)
    layer = save_layer(tmp_path / "a.gpkg", crowns(points[:30]))
    area = save_layer(tmp_path / "area.gpkg", [ground_box(0, 0, 240, 200)])
    result = dataset(
        (tmp_path / "a.tif", layer), tmp_path, validation_share=0.2, labelled_area=area
    )
    assert [file.labels_by_class["plant"] for file in result.files] == [24, 6]
    assert [round(green_pixels(file.path) / 197) for file in result.files] == [24, 6]


def test_a_three_way_split_shares_no_plant_and_tells_how_even_its_classes_are(tmp_path):
    points = write_orchard(tmp_path / "a.tif", 6, 6)
    data = tmp_path / "a.tif", save_layer(tmp_path / "a.gpkg", crowns(points))
    files = dataset(data, tmp_path / "ground", validation_share=0.25, test_share=0.25).files
    assert [file.path.stem for file in files] == ["train", "val", "test"]
    assert [file.labels_by_class["plant"] for file in files] == [18, 9, 9]
    assert [round(green_pixels(file.path) / 197) for file in files] == [18, 9, 9]

    labels = tuple(Label((0, 0, 5, 5), n) for n in (0, 0, 0, 1))
    pixels = np.zeros((9, 9, 3), np.uint8)
    images = tuple(LabelledImage(f"{n}.png", 9, 9, pixels, labels) for n in range(20))
    write_coco(LabelSet(("kale", "weed"), images), tmp_path / "in" / "labels.json")
    arguments = ["dataset", "--data", str(tmp_path / "in"), str(tmp_path / "in" / "labels.json")]
    arguments += ["-o", str(tmp_path / "out"), "--validation-share", "0.15", "--test-share"]
    assert "nothing to train on" in CliRunner().invoke(main, [*arguments, "0.9"]).output
    said = CliRunner().invoke(main, [*arguments, "0.15"]).output
    assert said.count("Class coverage 100%; Gini 0.25") == 3
    parts = [read_coco(tmp_path / "out" / f"{name}.json") for name in ("train", "val", "test")]
    assert [len(part.images) for part in parts] == [14, 3, 3]
    assert len({image.name for part in parts for image in part.images}) == 20
    assert (class_coverage([8, 0, 0, 0]), class_gini([8, 0, 0, 0])) == (0.25, 0.75)


def test_tiles_of_one_photograph_stay_on_one_side(tmp_path):
    data = leaf_masks(tmp_path)
    result = dataset(
        data, tmp_path / "out", tile_size=64, split_by="group", rename={"leaf": "blad"}
    )
    train, validation = (read_coco(file.path) for file in result.files)
    assert (len(train.images), len(validation.images), train.classes) == (8, 2, ("blad",))
    assert not {image.group for image in train.images} & {i.group for i in validation.images}
    with pytest.raises(OrthosegError, match="classes are: leaf"):
        dataset(data, tmp_path / "other", rename={"lef": "blad"})


def test_patches_hold_one_plant_of_600_px_or_more(tmp_path, caplog):
    data = leaf_masks(tmp_path, 1)
    dataset(data, tmp_path / "out", patches=tmp_path / "plant_instances")
    patches = read_coco(tmp_path / "out/all.json").images
    assert [(one.width, one.height, len(one.labels)) for one in patches] == [
        (36, 30, 2),
        (29, 40, 2),
    ]
    assert "Left out 1 label" in caplog.text
    assert dataset(data, tmp_path / "each", patches="label").files[0].images == 2
    assert dataset(data, tmp_path / "one", patches="image").files[0].labels_by_class == {"leaf": 5}


def test_real_polygons_stay_polygons(shared_data, tmp_path):
    folder = shared_data / "formats/labels/labelme-potato"
    dataset((folder, folder), tmp_path)
    drawn = json.loads((folder / "tile_1_2.json").read_bytes())["shapes"][0]["points"]
    written = json.loads((tmp_path / "all.json").read_bytes())["annotations"][0]
    assert written["segmentation"] == [np.ravel(drawn).tolist()]


def test_a_surveys_bands_and_crs_hold_for_its_labels(tmp_path):
    write_orchard(mosaic := tmp_path / "bgr.tif", 4, 4)
    with rasterio.open(mosaic) as source:
        profile, pixels = source.profile, source.read()
    with rasterio.open(mosaic, "w", **profile | {"crs": None}) as swapped:
        swapped.write(pixels[::-1])
    survey = orthoseg.run(mosaic, tmp_path / "survey", model=GreenDiscs(), bands="3,2,1", crs=CRS)
    for name, labels, options in [
        ("survey", survey.folder, {}),
        ("layer", f"{survey.folder}/survey.gpkg:plants", {}),
        ("given", survey.folder, {"bands": "1,2,3"}),
    ]:
        dataset((mosaic, labels), tmp_path / name / "set", labelled_area="all", **options)
        (image,) = read_coco(tmp_path / name / "set/all.json").images
        expected = orchard_pixels(4, 4)[0][..., :: -1 if options else 1]
        assert np.array_equal(image.pixels(), expected) and len(image.labels) == 16
