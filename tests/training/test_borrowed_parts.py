"""Recipes that take another's data, or another model's backbone."""

from dataclasses import replace

import pytest
import torch

from orthoseg import OrthosegError
from orthoseg.networks.settings import COMPACT_MASK_RCNN, YoloSettings
from orthoseg.segment.folder import find_folder, read_settings
from orthoseg.segment.torch_backend import load_network
from orthoseg.training.recipe import Recipe, read_recipe
from orthoseg.training.start import _take_backbone, first_network
from tests.tiny import write_recipe


def borrower(folder, lender):
    path = folder / "borrower.toml"
    path.write_text(f'data_from = "{lender}"\n[training]\nsteps = 9', "utf-8")
    return path


def test_borrowed_data_are_written_out_for_cards_and_packs(tmp_path):
    lender = read_recipe(write_recipe(tmp_path))
    recipe = read_recipe(borrower(tmp_path, "recipe.toml"))
    assert (recipe.data, recipe.generated) == (lender.data, lender.generated)
    assert recipe.training.steps == 9 and recipe.pretrained
    (tmp_path / "recipe.toml").write_text(recipe.text, "utf-8")
    assert read_recipe(tmp_path / "recipe.toml") == recipe


@pytest.mark.parametrize(
    ("lender", "message"),
    [("none.toml", "not a readable"), ("../a.toml", "same folder"), ("borrower.toml", "too")],
)
def test_data_that_cannot_be_borrowed(tmp_path, lender, message):
    with pytest.raises(OrthosegError, match=message):
        read_recipe(borrower(tmp_path, lender))


def test_mask_rcnn_takes_leafinsts_backbone_and_neck():
    lender = load_network(find_folder("plants"), read_settings(find_folder("plants")))
    network, _ = first_network(Recipe(network=COMPACT_MASK_RCNN, backbone_from="plants"))
    torch.testing.assert_close(network.backbone.state_dict(), lender.backbone.state_dict())
    torch.testing.assert_close(network.pyramid.neck.state_dict(), lender.neck.state_dict())

    network.settings = YoloSettings()
    with pytest.raises(OrthosegError, match="is for LeafInst and Mask R-CNN"):
        _take_backbone(network, find_folder("plants"))
    narrow = replace(COMPACT_MASK_RCNN, channels=16)
    with pytest.raises(OrthosegError, match="another backbone or neck"):
        first_network(Recipe(network=narrow, backbone_from="plants"))
