import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from rasterio.features import geometry_mask

import orthoseg
from orthoseg.cli.main import main
from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.evaluation.matching import match_masks
from orthoseg.networks.settings import Mask2FormerSettings, MaskRcnnSettings
from orthoseg.options.labels import TrainOptions
from orthoseg.segment.folder import ModelSettings, read_settings, write_settings
from orthoseg.segment.loading import load_model
from orthoseg.teaching import teach
from orthoseg.teaching.training_set import prepare, read_user_labels, suitable_scale
from orthoseg.training.own_outlines import with_own_outlines
from tests import labelled_fields as orchard
from tests.tiny import planted


@pytest.fixture
def few_steps(monkeypatch):
    """Steps in place of minutes, so that no result depends on the machine's speed."""
    monkeypatch.setattr(teach, "_SCHEDULE", teach.replace(teach._SCHEDULE, steps=12, crop_px=96))


@pytest.mark.parametrize("kind", ["box", "point"])
def test_boxes_and_points_get_the_plants_own_outlines(kind):
    field = planted(3, 3, 70, 56, leaves=5)
    boxes = np.array([label.box for label in field.labels], float)
    if kind == "point":
        boxes = np.tile(boxes.reshape(-1, 2, 2).mean(1), 2)
    marked = teach.replace(field, labels=tuple(Label(tuple(box)) for box in boxes))
    drawn = with_own_outlines(load_model("plants", "cpu").segmenter, marked, 40).labels
    # These rosettes fill under 60% of their boxes, so neither a box nor a disc would match.
    assert max(label.mask.mean() for label in field.labels) < 0.6
    assert match_masks(drawn, field.labels, 0.75).tally.matched == 9


def test_clicks_on_what_the_model_cannot_see_get_the_typical_size():
    soil = np.random.default_rng(0).normal((150, 115, 90), 8, (160, 160, 3)).astype(np.uint8)
    clicks = tuple(Label((x, y, x, y)) for x in (40, 80, 120) for y in (40, 80, 120))
    image = LabelledImage("soil", 160, 160, soil, clicks)
    drawn = with_own_outlines(load_model("plants", "cpu").segmenter, image, 30).labels
    assert [label.size_px for label in drawn] == pytest.approx([30] * 9, rel=0.25)


def test_two_classes_from_points_in_another_crs_flow_through_to_a_survey(tmp_path, monkeypatch):
    schedule = teach.replace(teach._SCHEDULE, steps=100, crop_px=64, validations=1)
    monkeypatch.setattr(teach, "_SCHEDULE", schedule)
    points = orchard.write_orchard(tmp_path / "orchard.tif", 8, 8)
    kinds = np.random.default_rng(0).choice(["lime", "pear"], 64)
    with rasterio.open(tmp_path / "orchard.tif", "r+") as mosaic:
        pears = orchard.crowns(points[kinds == "pear"])
        in_pear = geometry_mask(pears, mosaic.shape, mosaic.transform, invert=True)
        mosaic.write(np.where(in_pear, 150, mosaic.read(3)), 3)  # blue-green
    labels = orchard.save_layer(tmp_path / "points.gpkg", points, crs=4326, **{"class": kinds})
    command = ["train", "--data", tmp_path / "orchard.tif", labels, "-o", tmp_path / "model"]
    command += ["--minutes", 60]  # so that the steps end it, on a slow machine too
    said = CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)
    assert said.exit_code == 0 and "taken as labelled" in said.output and "kept back" in said.output
    assert "F1 went from" in said.output and "- pear: F1" in said.output

    settings = read_settings(tmp_path / "model")
    assert settings.classes == ("lime", "pear")
    assert 0.5 * orchard.PIXEL_M < settings.resolution_m <= orchard.PIXEL_M
    assert shapely.from_wkt(settings.trained_ground_wkt).area > 0
    orthoseg.run(tmp_path / "orchard.tif", tmp_path / "survey", model=tmp_path / "model")
    plants = geopandas.read_file(tmp_path / "survey" / "survey.gpkg", layer="plants")
    assert abs(len(plants) - 64) <= 3
    _, nearest = shapely.STRtree(points).query_nearest(plants.centroid.values, all_matches=False)
    assert np.mean(plants["class"] == kinds[nearest]) >= 0.95
    assert plants.area_m2.median() == pytest.approx(orchard.crowns(points)[0].area, rel=0.3)


def test_unlabelled_plants_of_the_same_kind_do_not_become_background(tmp_path, few_steps):
    points = orchard.write_orchard(tmp_path / "orchard.tif")
    some = np.random.default_rng(0).choice(points, 50, replace=False)
    labels = orchard.save_layer(tmp_path / "some.gpkg", orchard.crowns(some))
    remarks = []
    trained = orthoseg.train(
        data=[(tmp_path / "orchard.tif", labels)],
        output=tmp_path / "model",
        progress=lambda stage, done, total: remarks.append(stage),
    )
    assert any("only a margin" in remark for remark in remarks)
    assert trained.count_accuracy is None and "unknown" in trained.expectation
    run = orthoseg.run(tmp_path / "orchard.tif", tmp_path / "survey", model=tmp_path / "model")
    assert run.summary["count"] == pytest.approx(144, abs=3)


def test_a_corrected_survey_teaches_its_checked_ground_only(tmp_path, few_steps):
    mosaic, survey = tmp_path / "orchard.tif", tmp_path / "survey"
    points = orchard.write_orchard(mosaic, 8, 8)
    orthoseg.run(mosaic, survey, model=orchard.GreenDiscs())
    checked = orchard.ground_box(0, 0, 160, 320)
    with closing(sqlite3.connect(survey / "survey.gpkg")) as database, database:
        database.execute("DELETE FROM plants WHERE plant_id = 1")
    orchard.save_layer(survey / "survey.gpkg", points[:1], layer="added_points")
    orchard.save_layer(survey / "survey.gpkg", [checked], layer="checked_areas")

    trained = orthoseg.train(data=(mosaic, survey), output=tmp_path / "model")
    assert "32 plants" in (trained.folder / "card.md").read_text(encoding="utf-8")
    wkt = read_settings(trained.folder).trained_ground_wkt
    learned = geopandas.GeoSeries.from_wkt([wkt], crs=4326).to_crs(orchard.CRS)[0]
    assert checked.buffer(0.05).covers(learned) and learned.area > 0.5 * checked.area


def test_mask_rcnn_is_taught_two_classes_from_boxes(tmp_path, monkeypatch):
    schedule = teach.replace(teach._SCHEDULE, steps=6, crop_px=64, batch_size=3, validations=1)
    monkeypatch.setattr(teach, "_SCHEDULE", schedule)
    field = planted(3, 3, 42, 30)
    boxes = tuple(Label(label.box, n % 2) for n, label in enumerate(field.labels))
    images = [LabelledImage(f"{n}.png", 126, 126, field.pixels(), boxes) for n in range(5)]
    write_coco(LabelSet(("kale", "leek"), tuple(images)), tmp_path / "labels.json")
    data = tmp_path / "images", tmp_path / "labels.json"
    trained = orthoseg.train(data=data, start_from="mask-rcnn", output=tmp_path / "model")
    assert read_settings(trained.folder).network.architecture == "mask_rcnn"
    segmenter = load_model(trained.folder, "cpu").segmenter
    [found] = segmenter.segment(field.pixels()[None])
    # The classes look alike, and no plant may be lost to the doubt between them.
    assert tuple(segmenter.classes) == ("kale", "leek")
    assert match_masks(found, field.labels).tally.f1 == 1


def test_plain_images_are_enlarged_to_suit_and_split_without_leaks(tmp_path):
    field = planted(4, 4, 20, 11)
    images = [LabelledImage(f"{n}.png", 80, 80, field.pixels(), field.labels) for n in range(10)]
    write_coco(LabelSet(("seedling",), tuple(images)), tmp_path / "labels.json")
    user_labels = read_user_labels(
        [(tmp_path / "images", tmp_path / "labels.json")], TrainOptions()
    )
    training_set = prepare(user_labels, 1e9, 0)
    assert training_set.pixel_scale > 1.5 and training_set.plant_size_px == pytest.approx(
        20, abs=0.5
    )
    assert (len(training_set.training), len(training_set.validation)) == (8, 2)
    assert not {i.name for i in training_set.training} & {i.name for i in training_set.validation}
    short = prepare(user_labels, 4.5 * training_set.training[0].width ** 2, 0)
    assert len(short.training) == 4 and "raise --minutes" in short.notes[-1]


def test_only_the_odd_giant_is_left_out_of_the_lesson():
    for widths, giants in (([30] * 19 + [90], 1), (range(15, 130, 5), 0)):
        labels = tuple(Label((0, 0, width, width)) for width in widths)
        [image] = teach._without_giants([LabelledImage("image", 200, 200, b"", labels)])
        assert sum(label.crowd for label in image.labels) == giants


@pytest.mark.parametrize(("width_px", "scale"), [(4, 3), (10, 2), (30, 1), (44, 1), (400, 0.1)])
def test_the_scale_brings_plants_to_a_width_that_suits(width_px, scale):
    assert suitable_scale([width_px] * 5) == scale


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (3, [], "Only 3 plants"),
        (16, ["--minutes", "nan"], "finite"),
        (16, ["--start-from", "nothing"], "no model 'nothing'"),
        (16, ["recipe.toml"], "either --data"),
        (16, ["-o", "."], "holds other files"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, count, options, message):
    monkeypatch.chdir(tmp_path)
    orchard.save_layer("user_labels.gpkg", orchard.write_orchard("field.tif", 4, 4)[:count])
    said = CliRunner().invoke(
        main, ["train", "--data", "field.tif", "user_labels.gpkg", "-o", "m", *options]
    )
    assert said.exit_code == 1 and message in said.output and len(said.output.splitlines()) == 1
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("network", [MaskRcnnSettings(), Mask2FormerSettings()])
def test_a_slow_network_is_refused_before_any_label_is_read(tmp_path, network):
    write_settings(tmp_path, ModelSettings(("plant",), network))
    with pytest.raises(orthoseg.OrthosegError, match="no LeafInst model"):
        orthoseg.train(data=("a.tif", "a.gpkg"), start_from=tmp_path, output=tmp_path / "m")
