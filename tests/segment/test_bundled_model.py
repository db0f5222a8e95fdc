import json
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

import orthoseg
from orthoseg import OrthosegError
from orthoseg.evaluation.matching import mask_boxes, match_boxes, match_masks
from orthoseg.segment.folder import find_folder, read_settings
from orthoseg.segment.loading import is_factory, load_model
from orthoseg.segment.rescaled import Rescaled, rescale
from orthoseg.segment.torch_backend import load_network, torch_segmenter
from tests.tiny import planted


@pytest.fixture(scope="module")
def segmenter():
    return load_model("plants", "cpu").segmenter


@pytest.fixture(scope="module")
def network():
    return load_network(find_folder("plants"), read_settings(find_folder("plants")))


def test_2000_plants_in_a_tile_come_back_as_2000(segmenter):
    field = planted(40, 50, 20, 16)
    [found] = segmenter.segment(field.pixels()[None])
    assert len(field.labels) == len(found) == 2000
    assert match_masks(found, field.labels).tally.matched == 2000


@pytest.mark.parametrize("width_px", [9, 30, 120])
def test_plants_of_any_width_in_an_image_of_any_size(segmenter, width_px):
    field = planted(3, 4, width_px + 14, width_px)
    [found] = segmenter.segment(field.pixels()[None])
    assert match_boxes(mask_boxes(found), mask_boxes(field.labels)).tally.f1 >= 0.9


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_blank_image_holds_nothing(segmenter, value):
    assert segmenter.segment(np.full((2, 70, 200, 3), value, np.uint8)) == [[], []]


def test_a_model_that_has_rested_finds_the_same():
    model, images = load_model("plants", device="cpu"), planted(2, 3, 45, 40).pixels()[None]
    [before] = model.segmenter.segment(images)
    model.rest()
    [after] = model.segmenter.segment(images)
    assert len(after) == 6 and [each.score for each in after] == [each.score for each in before]


def test_the_shipped_graph_finds_what_the_shipped_weights_find(segmenter, network):
    images = planted(5, 5, 45, 40).pixels()[None]
    [eager] = torch_segmenter(network, ["plant"], segmenter.score_threshold).segment(images)
    pairs = match_masks(segmenter.segment(images)[0], eager, 0.9)
    assert pairs.tally.matched == pairs.tally.predicted == len(eager) == 25


@pytest.mark.parametrize("scale", [0.4, 1.5])
def test_a_rescaled_model_answers_in_the_images_own_pixels(segmenter, scale):
    field = planted(2, 3, round(70 / scale), round(50 / scale))
    [found] = Rescaled(segmenter, scale).segment(field.pixels()[None])
    assert match_masks(found, field.labels, 0.75).tally.f1 == 1
    assert rescale(field.pixels(), scale).shape[0] in (140, 141)


def test_the_model_is_small_and_credits_its_data():
    folder = find_folder("plants")
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 15e6
    assert "Lu et al." in (folder / "card.md").read_text(encoding="utf-8")


def test_a_cpu_run_imports_no_torch(tmp_path):
    code = (
        "import sys, orthoseg; orthoseg.run('sample_data/trial.tif', sys.argv[1], device='cpu', "
        "resolution='4cm'); sys.exit('torch' in sys.modules)"
    )
    root = find_folder("plants").parents[1]
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "s"], cwd=root).returncode == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade orthoseg"),
        ({"score_threshold": "high"}, "score_threshold is 'high'"),
        ({"clases": []}, "use classes"),
        ("graph.onnx", "copy the model again"),
        ("model.json", "not a model's settings"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, change, message):
    folder = shutil.copytree(find_folder("plants"), tmp_path / "model")
    if isinstance(change, str):
        (folder / change).write_bytes(b"half a download")
    else:
        settings = json.loads((folder / "model.json").read_bytes())
        (folder / "model.json").write_text(json.dumps(settings | change), encoding="utf-8")
    with pytest.raises(OrthosegError, match=message):
        load_model(folder, "cpu")


def test_plug_ins_and_unknown_names():
    assert load_model("tests.labelled_fields:GreenDiscs").segmenter.classes == ("plant",)
    assert not is_factory("C:models") and not is_factory(r"C:\models\mine")
    for spec, message in [
        ("plant", r"bundled model \(.*plants"),
        ("no_such_module:Model", "cannot be imported"),
        ("builtins:dict", "no Segmenter"),
    ]:
        with pytest.raises(OrthosegError, match=message):
            load_model(spec)


def test_a_clip_of_a_mosaic_gives_the_very_same_plants_away_from_its_edge(tmp_path):
    found = []
    with rasterio.open(find_folder("plants").parents[1] / "sample_data" / "trial.tif") as source:
        for row, col in ((300, 300), (313, 305)):
            window = Window(col, row, 900 - col, 900 - row)
            place = {"crs": source.crs, "transform": source.window_transform(window)}
            size = {"width": window.width, "height": window.height, "count": 3, "dtype": "uint8"}
            with rasterio.open(tmp_path / f"{row}.tif", "w", **place, **size) as clip:
                clip.write(source.read((1, 2, 3), window=window))
            survey = orthoseg.run(tmp_path / f"{row}.tif", tmp_path / f"{row}", resolution="native")
            plants = geopandas.read_file(survey.folder / "survey.gpkg", layer="plants")
            left, bottom, right, top = source.window_bounds(Window(620, 620, 200, 200))
            found.append(plants.cx[left:right, bottom:top])
    assert len(found[0]) > 3
    two_pixels_m2 = 2.02e-4
    assert sorted(found[0].area_m2) == pytest.approx(sorted(found[1].area_m2), abs=two_pixels_m2)
