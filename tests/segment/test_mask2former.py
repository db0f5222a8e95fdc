import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import orthoseg
from orthoseg import OrthosegError
from orthoseg.bundled import bundled_folder
from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.records import LabelSet
from orthoseg.networks.build import build_network
from orthoseg.networks.settings import Mask2FormerSettings
from orthoseg.notices import collecting
from orthoseg.segment import torch_backend
from orthoseg.segment.loading import load_model
from orthoseg.training.recipe import read_recipe
from tests.tiny import planted

transformers = pytest.importorskip("transformers", reason="needs the extra mask2former")
FIELD = planted(2, 2, 32, 24)
RECIPE = """
[network]
architecture = "mask2former"
checkpoint = "tiny"
queries = 7
[training]
steps = 3
batch_size = 2
crop_px = 64
validations = 1
[[data]]
labels = "labels.json"
"""


@pytest.fixture(scope="module")
def library_model():
    torch.manual_seed(0)
    stages = [f"stage{n}" for n in (1, 2, 3, 4)]
    swin = transformers.SwinConfig(
        embed_dim=8,
        depths=[1] * 4,
        num_heads=[1] * 4,
        window_size=2,
        out_features=stages,
        drop_path_rate=0.0,
    )
    widths = "feature_size mask_feature_size hidden_dim encoder_feedforward_dim dim_feedforward"
    config = transformers.Mask2FormerConfig(
        backbone_config=swin,
        encoder_layers=1,
        decoder_layers=2,
        num_attention_heads=2,
        num_queries=10,
        train_num_points=256,
        init_std=0.2,
        id2label={0: "birch", 1: "fir", 2: "maple"},
        **dict.fromkeys(widths.split(), 32),
    )
    return transformers.Mask2FormerForUniversalSegmentation(config).eval()


@pytest.fixture
def folder(library_model, tmp_path):
    library_model.save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def as_batch(image):
    return torch.tensor(image.pixels()[None]).permute(0, 3, 1, 2).float()


def test_a_folder_from_transformers_gives_its_masks_at_full_resolution(
    library_model, folder, monkeypatch
):
    preparation = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation), "utf-8")
    field = planted(1, 14, 32, 24)
    monkeypatch.setattr(torch_backend, "separate", lambda masks, *_: masks)
    segmenter = load_model(folder, "cpu", score_threshold=0).segmenter
    [ours] = segmenter.segment(field.pixels()[None])
    with torch.no_grad():
        mean = torch.tensor(preparation["image_mean"]).view(3, 1, 1)
        theirs = library_model((as_batch(field) / 255 - mean) / 0.25)
    whole = interpolate(theirs.masks_queries_logits, (32, 448), mode="bilinear")[0].numpy()
    assert segmenter.classes == ["birch", "fir", "maple"] and len(ours) > 3
    for soft in ours:
        query = np.abs(whole[:, *soft.window] - soft.logits).max((1, 2)).argmin()
        np.testing.assert_allclose(soft.logits, whole[query][soft.window], atol=0.01)
        assert (whole[query] > 0).sum() == (whole[query][soft.window] > 0).sum()
        assert soft.label == theirs.class_queries_logits[0, query, :-1].argmax()


def test_it_warns_only_when_its_queries_are_used_up(folder):
    segmenter = load_model(folder, "cpu").segmenter
    nothing = segmenter.network.rest.class_predictor.bias.data[-1]
    nothing.fill_(30)
    with collecting() as notices:
        assert segmenter.segment(FIELD.pixels()[None]) == [[]] and not notices
        nothing.fill_(-30)
        segmenter.segment(FIELD.pixels()[None])
    assert "Mask2Former can report 10 instances" in notices[0].text


def test_the_focal_loss_is_the_librarys_at_gamma_0_and_spares_easy_queries(library_model, folder):
    logits = torch.zeros(1, 10, 4)
    logits[0, 1:, 3] = 3
    arguments = logits, [torch.tensor([1])], [(torch.tensor([0]), torch.tensor([0]))]

    def loss(gamma):
        network = build_network(
            Mask2FormerSettings(checkpoint=str(folder), focal_gamma=gamma), 3, pretrained=False
        )
        return network.rest.criterion.loss_labels(*arguments)["loss_cross_entropy"].item()

    assert loss(0) == pytest.approx(
        library_model.criterion.loss_labels(*arguments)["loss_cross_entropy"].item()
    )
    easy = np.exp(3) / (np.exp(3) + 3)
    by_hand = (0.75**2 * np.log(4) - 9 * 0.1 * (1 - easy) ** 2 * np.log(easy)) / 1.9
    assert loss(2) == pytest.approx(by_hand, rel=1e-4)


def test_every_loss_falls_and_an_empty_image_teaches_too(folder):
    torch.manual_seed(0)
    network = build_network(Mask2FormerSettings(checkpoint=str(folder)), 1, pretrained=True).train()
    optimiser, history = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(25):
        losses = network.losses(as_batch(FIELD), [FIELD])
        optimiser.zero_grad(), sum(losses.values()).backward(), optimiser.step()
        history.append([loss.item() for loss in losses.values()])
    assert (np.array(history[-1]) < 0.8 * np.array(history[0])).all()
    empty = network.losses(as_batch(FIELD), [replace(FIELD, labels=())])
    assert empty["loss_class"] > 0 and empty["loss_mask"] == empty["loss_dice"] == 0
    with pytest.raises(OrthosegError, match="some labels are boxes"):
        network.losses(
            as_batch(FIELD), [replace(FIELD, labels=(replace(FIELD.labels[0], mask=None),))]
        )


def test_a_recipe_trains_resumes_and_gives_a_folder_that_needs_no_checkpoint(
    library_model, folder, tmp_path
):
    write_coco(LabelSet(("kale",), (FIELD,)), tmp_path / "labels.json")
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE, "utf-8")
    assert not orthoseg.train(recipe, output=tmp_path / "model", minutes=1e-6).finished
    assert orthoseg.train(recipe, output=tmp_path / "model").finished
    assert "from the weights of `tiny`" in (tmp_path / "model" / "card.md").read_text("utf-8")
    shutil.rmtree(folder)
    segmenter = load_model(tmp_path / "model", "cpu", score_threshold=0).segmenter
    assert segmenter.network(as_batch(FIELD))[0].shape == (1, 7, 1)
    [found] = segmenter.segment(FIELD.pixels()[None, :50, :61])
    assert found and all(i.row + len(i.mask) <= 50 and i.col + i.mask.shape[1] <= 61 for i in found)
    before = library_model.model.pixel_level_module.encoder.state_dict()
    moved = {
        name
        for name, after in segmenter.network.backbone.encoder.state_dict().items()
        if not torch.equal(after.half(), before[name].half())
    }
    assert any("layers.1." in name for name in moved)
    assert not any("layers.0." in name or "embeddings" in name for name in moved)


def test_pickled_weights_and_other_networks_are_refused(library_model, folder):
    (folder / "model.safetensors").unlink()
    torch.save(library_model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(OrthosegError, match=r"model\.safetensors"):
        load_model(folder, "cpu")
    (folder / "config.json").write_text('{"model_type": "bert"}', "utf-8")
    with pytest.raises(OrthosegError, match="no Mask2Former"):
        load_model(folder, "cpu")


def test_the_papers_recipe_names_the_papers_network():
    assert (
        read_recipe(bundled_folder("models") / "silvascenes.toml").network == Mask2FormerSettings()
    )
