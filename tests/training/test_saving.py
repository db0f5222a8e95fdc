from copy import deepcopy
from pathlib import Path

import pytest
import torch
from torch import nn

import orthoseg
from orthoseg import OrthosegError
from orthoseg.bundled import bundled_folder
from orthoseg.segment.folder import read_settings
from orthoseg.training.output import check_output, staging
from orthoseg.training.weights import blend
from tests.tiny import write_recipe

FILES = ("weights.safetensors", "card.md", "model.json")


class Killed(BaseException):
    pass


def save(folder, text):
    with staging(folder) as staged:
        for name in FILES:
            (staged / name).write_text(text, "utf-8")


@pytest.mark.parametrize("over_a_model", [False, True])
@pytest.mark.parametrize("moved", range(len(FILES)))
def test_a_kill_while_saving_leaves_no_mixed_model_and_blocks_no_next_try(
    tmp_path, monkeypatch, moved, over_a_model
):
    if over_a_model:
        save(tmp_path, "old")
    moves = [Path.replace] * moved

    def move(source, target):
        if not moves:
            raise Killed
        moves.pop()(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move)
        with pytest.raises(Killed):
            save(tmp_path, "killed")
    assert not (tmp_path / "model.json").exists()
    check_output(tmp_path, overwrite=False, resumable=False)
    save(tmp_path, "new")
    assert {f.name: f.read_text("utf-8") for f in tmp_path.iterdir()} == dict.fromkeys(FILES, "new")


def test_a_kill_before_all_is_written_leaves_the_old_model(tmp_path):
    save(tmp_path, "old")
    with pytest.raises(Killed), staging(tmp_path) as staged:
        (staged / "graph.onnx").write_text("half", "utf-8")
        raise Killed
    assert {(tmp_path / name).read_text("utf-8") for name in FILES} == {"old"}
    with pytest.raises(OrthosegError, match="--overwrite"):
        check_output(tmp_path, overwrite=False, resumable=False)
    save(tmp_path, "new")
    assert not (tmp_path / "graph.onnx").exists()


def test_a_model_worse_than_its_start_is_not_saved_as_an_improvement(tmp_path):
    ruinous = "steps = 6\nlearning_rate = 0.05"
    recipe = write_recipe(tmp_path, top='start_from = "plants"', training=ruinous)
    trained = orthoseg.train(recipe, output=tmp_path / "model")
    assert not trained.improved and "did not improve" in trained.expectation
    saved, start = (
        (folder / "weights.safetensors").read_bytes()
        for folder in (trained.folder, bundled_folder("models") / "plants")
    )
    assert saved == start


def unfitted(network, typical):
    raise torch.linalg.LinAlgError


def blinded(network, typical):
    network = deepcopy(network).eval()
    network.head.classes.bias.data -= 50
    return network


@pytest.mark.parametrize(("rounding", "why"), [(unfitted, "fitted"), (blinded, "0.000 in int8")])
def test_the_graph_is_float32_where_int8_fails(tmp_path, monkeypatch, rounding, why):
    monkeypatch.setattr("orthoseg.training.export.compressed", rounding)
    gentle = "steps = 1\nlearning_rate = 1e-6\nfreeze_norms = true"
    recipe = write_recipe(tmp_path, top='start_from = "plants"', training=gentle)
    folder = orthoseg.train(recipe, output=tmp_path / "model").folder
    assert read_settings(folder).graph_precision == "float32"
    assert why in (folder / "card.md").read_text("utf-8")
    assert b"QuantizeLinear" not in (folder / "graph.onnx").read_bytes()


def test_a_blend_moves_weights_and_statistics_by_its_share():
    trained, start = nn.BatchNorm2d(1), nn.BatchNorm2d(1)
    trained.weight.data[:], trained.running_mean[:] = 3, 10
    blend(trained, start, 0.25)
    assert (trained.weight.item(), trained.running_mean.item()) == (2.5, 7.5)
