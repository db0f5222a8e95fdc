import json
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import ttest_rel

import orthoseg
from orthoseg import OrthosegError
from orthoseg.bundled import bundled_folder
from orthoseg.cli.main import main
from orthoseg.datasets.classes import class_counts
from orthoseg.datasets.coco import read_coco, write_coco
from orthoseg.datasets.crops import STRATEGIES
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.networks.build import build_network
from orthoseg.networks.settings import LeafInstSettings
from orthoseg.segment.folder import read_settings
from orthoseg.studies.design import read_design
from orthoseg.studies.division import divide
from orthoseg.studies.folds import assign_folds
from orthoseg.studies.summary import summarise
from orthoseg.training import finish, from_recipe
from orthoseg.training.data import load_data
from orthoseg.training.recipe import parse_recipe
from tests.labelled_fields import crowns, save_layer, write_orchard
from tests.tiny import planted

HOSTILE = "=<script>kale</script>"
TEST = '[[test]]\nname = "drawn"\nimages = "data"\nlabels = "data/labels.json"\n'
RECIPE = """
pretrained = false
[network]
channels = 16
[training]
steps = 2
batch_size = 2
crop_px = 64
validations = 1
[[data]]
labels = "data/labels.json"
"""


def write_study(folder, text):
    """Six images in three groups, with 2, 3 and 4 plants an image."""
    if not (folder / "data").exists():
        images = [
            replace(planted(1, 2 + n % 3, 56, 36), name=f"{n}.png", group=f"g{n % 3}")
            for n in range(6)
        ]
        write_coco(LabelSet(("plant",), tuple(images)), folder / "data" / "labels.json")
    (folder / "study.toml").write_text(text, "utf-8")
    return folder / "study.toml"


def test_folds_keep_groups_whole_and_share_out_a_rare_class():
    images = [
        LabelledImage(f"{n}", 9, 9, b"", (Label((0, 0, 5, 5), int(n < 4)),), f"g{n // 4}")
        for n in range(40)
    ]
    labels = LabelSet(("common", "rare"), tuple(images))
    folds = assign_folds(labels, 4, grouped=False)
    assert [class_counts(labels)[folds == n].sum(0).tolist() for n in range(4)] == [[9, 1]] * 4
    folds = assign_folds(labels, 4, grouped=True)
    assert set(folds) == {0, 1, 2, 3} and (np.ptp(folds.reshape(10, 4), axis=1) == 0).all()
    with pytest.raises(OrthosegError, match="11 folds need as many groups, and there are 10"):
        assign_folds(labels, 11, grouped=True)


def test_cross_validation_scores_unseen_groups_and_goes_on_where_it_stopped(tmp_path, monkeypatch):
    learned = []

    def watched(recipe):
        data = load_data(recipe)
        images = data.sampler.pools[0].labels.images
        sides = [{image.group for image in side} for side in (images, data.validation)]
        learned.append((*sides, images[0].height, recipe.training.seed))
        return data

    def stop_in_second_trial(stage, done, total):
        if stage == "Training" and len(learned) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(from_recipe, "load_data", watched)
    monkeypatch.setattr(finish, "find_spec", lambda _: None)  # Exporting takes most of the time.
    text = f'folds = 2\nscales = [0.5]\nseeds = [3]\n{RECIPE}hold_out = ["g0"]'
    file, home = write_study(tmp_path, text), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        orthoseg.study(file, home, progress=stop_in_second_trial)
    half = json.loads((home / "study.json").read_bytes())
    assert half["unfinished_trials"] == len(half["trials"]) == 1

    result = orthoseg.study(file, home)
    assert learned == [({"g1"}, {"g0"}, 28, 3), *[({"g2"}, {"g0"}, 28, 3)] * 2]
    assert result.trials[0] == half["trials"][0]
    assert [(row["fold"], row["labels"]) for row in result.trials] == [(1, 8), (2, 6)]
    for model in map(read_settings, home.glob("trials/*/model")):
        assert model.pixel_scale == 0.5 and 25 < model.plant_size_px < 50

    write_study(tmp_path, text.replace("[3]", "[3, 4]"))
    [line] = orthoseg.study(file, home).summary
    assert line["trials"] == 4 and [each[-1] for each in learned[3:]] == [4, 4]


def test_a_set_is_split_three_ways_and_swept_over_input_sizes(tmp_path, monkeypatch):
    seen = []

    def watched(recipe):
        data = load_data(recipe)
        sides = data.sampler.pools[0].labels.images, data.validation
        seen.append([{image.group for image in side} for side in sides])
        assert {image.width for image in data.validation} == {recipe.training.crop_px}
        return data

    monkeypatch.setattr(from_recipe, "load_data", watched)
    monkeypatch.setattr(finish, "find_spec", lambda _: None)
    keys = "validation_share = 0.3\ntest_share = 0.3\ninput_sizes = [64, 128]"
    small, large = orthoseg.study(
        write_study(tmp_path, keys + RECIPE + TEST), tmp_path / "out"
    ).trials
    [tested] = {"g0", "g1", "g2"}.difference(*seen[0])
    assert seen[0] == seen[1] and small["labels"] == large["labels"] == 4 + 2 * int(tested[1])
    assert (small["input_px"], small["steps"], small["start"]) == (64, 2, "random weights")
    assert large["gflops"] == pytest.approx(4 * small["gflops"], rel=0.01)
    network = build_network(parse_recipe(tomllib.loads(RECIPE), "").network, 1, pretrained=False)
    assert small["parameters"] == sum(parameter.numel() for parameter in network.parameters())
    page = (tmp_path / "out" / "study.html").read_text("utf-8")
    assert "Accuracy by input size" in page and "test part alone" in page


def test_ready_models_against_data_sets_and_scales(tmp_path):
    save_layer(tmp_path / "crowns.gpkg", crowns(write_orchard(tmp_path / "orchard.tif", 3, 3)))
    mosaic = '[[test]]\nname = "orchard"\nimages = "orchard.tif"\nlabels = "crowns.gpkg"\n'
    own = f'[[model]]\nname = "{HOSTILE}"\nmodel = "greenness"\nscales = [1, 0.125]\n'
    file, home = write_study(tmp_path, own + TEST + mosaic), tmp_path / "out"
    arguments = ["study", str(file), "-o", str(home), "--model", "tests.labelled_fields:GreenDiscs"]
    said = CliRunner().invoke(main, arguments, catch_exceptions=False).output
    assert f"{HOSTILE} at scale 0.125 on drawn: Mask AP 0.000" in said
    table = pd.read_csv(home / "summary.csv")
    assert table["model"][0] == f"'{HOSTILE}" and list(table["data"]) == ["drawn", "orchard"] * 3
    assert list(table["f1"][:4]) == [1, 1, 0, 0] and table["f1"][5] == 1
    assert (table["latency_ms"] > 0).all() and table["parameters"].isna().all()
    assert list(table["count_mae"][:3]) == [0, 0, 3] and table["count_r2"][0] == 1
    page = (home / "study.html").read_text("utf-8")
    assert "<script>" not in page and "Accuracy by scale" in page
    for folder in pd.read_csv(home / "trials.csv")["folder"]:
        assert (
            f'href="{folder}/evaluation.html"' in page
            and (home / folder / "evaluation.html").exists()
        )

    labels = read_coco(tmp_path / "data" / "labels.json")
    write_coco(replace(labels, images=labels.images[:1]), tmp_path / "data" / "labels.json")
    assert [row["labels"] for row in orthoseg.study(file, home).trials] == [2, 9] * 2


def test_a_difference_is_paired_by_fold_and_seeds_count_as_one():
    scores = {"a": [0.50, 0.62, 0.31], "b": [0.53, 0.66, 0.33]}
    same = {"scale": 1, "data": "d", "box_ap": None, "latency_ms": 1, "megapixels_per_s": 1}
    rows = [
        same | {"model": model, "fold": fold, "seed": seed, "mask_ap": score + seed / 100}
        for model in scores
        for fold, score in enumerate(scores[model], 1)
        for seed in (0, 1)
    ]
    first, second = summarise(rows)
    assert first["difference"] is first["box_ap"] is None
    assert first["mask_ap_sd"] == pytest.approx(np.std([r["mask_ap"] for r in rows[:6]], ddof=1))
    wanted = ttest_rel(scores["b"], scores["a"]).confidence_interval()
    assert (second["difference_low"], second["difference_high"]) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RECIPE, "nothing to score on"),
        ("folds = 1" + RECIPE, "give 2 or more"),
        ("folds = 4" + RECIPE, "4 folds need as many groups"),
        ("folds = 2\ntest_share = 0.2" + RECIPE, "folds and test_share"),
        ("test_share = 0.5\nvalidation_share = 0.5" + RECIPE + TEST, "nothing to train on"),
        ("input_sizes = [100]" + RECIPE + TEST, "multiples of 32"),
        ("input_sizes = [64]\nscales = [2]" + RECIPE + TEST, "scales and input_sizes"),
        ("fold = 2" + RECIPE + TEST, "no setting 'fold'"),
        ("seeds = [1, 1]" + RECIPE + TEST, "seed 1 twice"),
        ("scales = [0]" + RECIPE + TEST, "give scales from"),
        ("format_version = 9" + RECIPE, "upgrade orthoseg"),
        ('recipe = "gone.toml"\n' + TEST, "gone.toml is not a readable TOML"),
        (RECIPE + TEST.replace("labels.json", "gone.json"), "no file"),
        (
            RECIPE + TEST + '[[model]]\nname = "x"\nnetwork.head = "big"',
            r"model x \[network\]: head",
        ),
        (TEST + '[[model]]\nmodel = "plants"\ntraining.steps = 1', "is not trained"),
        (TEST + '[[model]]\nmodel = "tests.labelled_fields:GreenDiscs"', "only from --model"),
        (TEST + '[[model]]\nmodel = "best.pt"', "only from --model"),
    ],
)
def test_a_bad_study_names_its_fault_and_writes_nothing(tmp_path, text, message):
    (tmp_path / "best.pt").touch()
    with pytest.raises(OrthosegError, match=message):
        orthoseg.study(write_study(tmp_path, text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def recipes_of(name):
    _, contenders = read_design(bundled_folder("models") / "studies" / name)
    return [parse_recipe(contender.recipe, contender.name) for contender in contenders]


@pytest.mark.parametrize(
    "name",
    ["architectures", "plantseg-crops", "releaf-domains", "releaf-sizes", "silvascenes-folds"],
)
def test_a_bundled_study_divides_the_data_at_hand_and_takes_a_time(name):
    settings, contenders = read_design(bundled_folder("models") / f"studies/{name}.toml", minutes=2)
    recipes = [parse_recipe(contender.recipe, name) for contender in contenders]
    assert {(r.training.steps, r.training.minutes) for r in recipes} == {(None, 2)}
    if not Path(recipes[-1].data[0].labels).exists():
        pytest.skip("needs ../shared/data")
    division = divide(recipes[-1], settings, 1 if settings.folds else None)
    assert all(part.images for part in division.kept)
    assert division.fold.images or division.test[0].images or division.validation[0].images


def test_the_ablation_has_the_rows_of_leafinsts_table():
    recipes = recipes_of("leafinst-ablation.toml")
    rows = [
        (
            r.training.crop_px,
            r.network.neck,
            r.network.head,
            r.network.fusion,
            r.training.loss_weights[1],
        )
        for r in recipes
    ]
    assert rows == [
        (1024, "fpn", "plain", "add", 1),
        (512, "fpn", "plain", "add", 1),
        (1024, "afpn", "plain", "add", 1),
        (1024, "afpn", "asymmetric", "add", 1),
        (1024, "afpn", "darh", "add", 2),
        (1024, "afpn", "darh", "tcfu_paper", 2),
    ]
    assert recipes[-1].network == LeafInstSettings(fusion="tcfu_paper", losses="paper")


def test_plantsegs_study_has_its_six_strategies():
    recipes = recipes_of("plantseg-crops.toml")
    assert tuple(recipe.data[0].crop for recipe in recipes) == STRATEGIES
