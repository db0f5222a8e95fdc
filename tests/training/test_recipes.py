import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import orthoseg
from orthoseg import OrthosegError
from orthoseg.bundled import bundled_folder
from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.crops import STRATEGIES
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.networks.settings import LeafInstSettings, MaskRcnnSettings
from orthoseg.segment.loading import load_model
from orthoseg.training.data import load_data, read_source
from orthoseg.training.pack import unpack, write_pack
from orthoseg.training.recipe import read_recipe
from tests.tiny import MASK_RCNN, write_recipe


def interrupt_at(percent):
    def progress(stage, done, total):
        if total and done >= percent:
            raise KeyboardInterrupt

    return progress


def test_ctrl_c_keeps_a_model_and_resuming_gives_the_unbroken_runs_weights(tmp_path):
    recipe = write_recipe(tmp_path)
    whole = orthoseg.train(recipe, output=tmp_path / "whole")
    assert {file.name for file in whole.folder.iterdir()} == {
        "model.json", "weights.safetensors", "graph.onnx", "card.md", "log.csv", "log.png"
    }  # fmt: skip
    assert "Drawn for this test" in (whole.folder / "card.md").read_text(encoding="utf-8")

    broken = orthoseg.train(recipe, output=tmp_path / "broken", progress=interrupt_at(50))
    assert whole.finished and not broken.finished
    assert load_model(broken.folder, "cpu").backend.startswith("onnxruntime")
    changed = recipe.with_name("changed.toml")
    changed.write_text(
        recipe.read_text("utf-8").replace("steps", "frozen_parts = 0\nsteps"), "utf-8"
    )
    with pytest.raises(OrthosegError, match="frozen_parts"):
        orthoseg.train(changed, output=broken.folder)
    assert orthoseg.train(recipe, output=broken.folder).finished
    first, second = (load_file(each.folder / "weights.safetensors") for each in (whole, broken))
    torch.testing.assert_close(first, second)
    with pytest.raises(OrthosegError, match="--overwrite"):
        orthoseg.train(recipe, output=whole.folder)


def test_mask_rcnn_trains_pauses_at_a_time_limit_and_runs(tmp_path):
    recipe = write_recipe(tmp_path, training="steps = 1000", network=MASK_RCNN)
    trained = orthoseg.train(recipe, output=tmp_path / "model", minutes=1e-6)
    assert not trained.finished and (trained.folder / "checkpoint.safetensors").exists()
    model = load_model(trained.folder, "cpu", score_threshold=0.3)
    [found] = model.segmenter.segment(np.zeros((1, 50, 70, 3), np.uint8))
    assert model.backend == "torch cpu"
    assert all(i.row + len(i.mask) <= 50 and i.col + i.mask.shape[1] <= 70 for i in found)


def test_a_pack_trains_with_only_timm_opencv_and_pydantic(tmp_path):
    (home := tmp_path / "home").mkdir()
    write_pack(write_recipe(home, top='start_from = "plants"'), tmp_path / "pack.zip")
    home.rename(tmp_path / "gone")
    absent = "rasterio geopandas pandas shapely pyproj pyogrio scipy pycocotools onnx onnxruntime"
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys('{absent} matplotlib'.split()));"
        "runpy.run_module('orthoseg.training', run_name='__main__')"
    )
    command = [sys.executable, "-c", code, tmp_path / "pack.zip", tmp_path / "model"]
    said = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "No fast graph" in said.stderr, said.stderr
    assert load_model(tmp_path / "model", "cpu").backend == "torch cpu"
    orthoseg.train(tmp_path / "pack.zip", output=tmp_path / "model")
    assert load_model(tmp_path / "model", "cpu").backend.startswith("onnxruntime")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_crop_strategies_touch_training_images_only(tmp_path, strategy):
    data = load_data(read_recipe(write_recipe(tmp_path, data=f'crop = "{strategy}"')))
    assert [(i.width, i.height, i.group) for i in data.validation] == [(96, 96, "g1")] * 2
    assert {image.group for image in data.sampler.pools[0].labels.images} == {"g0"}
    assert [image.pixels().shape for image in data.sampler[0]] == [(64, 64, 3)] * 3


def test_the_seed_decides_the_batches(tmp_path):
    sampler = load_data(read_recipe(write_recipe(tmp_path))).sampler
    other = replace(sampler, schedule=replace(sampler.schedule, seed=1))
    first, again, second = (np.stack([i.pixels() for i in s[3]]) for s in (sampler, sampler, other))
    assert np.array_equal(first, again) and not np.array_equal(first, second)


def test_the_papers_recipes_build_the_papers_networks():
    published = LeafInstSettings(fusion="tcfu_paper", losses="paper")
    assert read_recipe(bundled_folder("models") / "leafinst-paper.toml").network == published
    assert read_recipe(bundled_folder("models") / "lamiophlomis.toml").network == MaskRcnnSettings()
    sources = read_recipe(bundled_folder("models") / "plants.toml").data
    assert all("/trainable/" in s.labels and "potato/val" not in s.labels for s in sources)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"training": "step = 4"}, "no setting 'step': use steps"),
        ({"training": 'steps = "4"'}, "must be a valid integer"),
        ({"training": ""}, "sets no end"),
        ({"training": "steps = 0"}, "above 0"),
        ({"training": "steps = "}, "not a readable TOML"),
        ({"top": "start_share = 0.5"}, "needs start_from"),
        ({"top": "format_version = 9"}, "upgrade orthoseg"),
        ({"data": 'crop = "guided"'}, "bbox_guided"),
        ({"data": "scale = [1]"}, "scale is .1.. Give more"),
        ({"network": '[network]\nhead = "big"'}, "'asymmetric', 'dasp' or 'plain'"),
        ({"network": '[network]\nbackbone = "vit"'}, "not a timm ResNet"),
    ],
)
def test_a_bad_recipe_names_its_fault_and_writes_nothing(tmp_path, parts, message):
    with pytest.raises(OrthosegError, match=message):
        orthoseg.train(write_recipe(tmp_path, **parts), output=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_packed_set_that_only_lends_plants_keeps_them_and_drops_its_ground(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 60, (200, 200, 3), np.uint8)
    pixels[80:120, 80:120] = (40, 160, 30)
    image = LabelledImage("a.png", 200, 200, pixels, (Label((80, 80, 120, 120)),))
    write_coco(LabelSet(("kale",), (image,)), tmp_path / "a.json")
    (tmp_path / "recipe.toml").write_text(
        'start_from = "plants"\n[training]\nsteps = 1\n[generated]\nweight = 1\n'
        '[[data]]\nlabels = "a.json"\nweight = 0\ncut_outs = true\n',
        "utf-8",
    )
    write_pack(tmp_path / "recipe.toml", tmp_path / "pack.zip")
    recipe, _ = unpack(tmp_path / "pack.zip", tmp_path / "out")
    [[plant]] = load_data(recipe).sampler.materials.cut_outs
    assert plant.mean_colour == pytest.approx((40, 160, 30), abs=3)
    assert np.ptp(read_source(recipe, recipe.data[0]).images[0].pixels()[:50]) == 0
