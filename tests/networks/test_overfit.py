"""Each network can learn real images by heart: its losses, targets and decoding fit together."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from orthoseg.datasets.augment import random_crop
from orthoseg.datasets.coco import read_coco
from orthoseg.networks.build import build_network
from orthoseg.networks.settings import COMPACT, MaskRcnnSettings
from orthoseg.segment.torch_backend import torch_segmenter
from orthoseg.training.recipe import Schedule
from orthoseg.training.trainer import Trainer

SIZE_PX = 96


def as_coco(per_image):
    entries = []
    for image_id, own in enumerate(per_image):
        for one in own:
            whole = np.zeros((SIZE_PX, SIZE_PX), np.uint8, order="F")
            whole[one.row :, one.col :][: len(one.mask), : one.mask.shape[1]] = one.mask
            entry = {"id": len(entries) + 1, "image_id": image_id, "category_id": 1, "iscrowd": 0}
            shape = {"segmentation": rle.encode(whole), "area": int(whole.sum())}
            entries.append(entry | shape | {"score": getattr(one, "score", 1)})
    coco = COCO()
    images = [{"id": n, "height": SIZE_PX, "width": SIZE_PX} for n in range(len(per_image))]
    coco.dataset = {"images": images, "annotations": entries, "categories": [{"id": 1}]}
    coco.createIndex()
    return coco


@pytest.mark.parametrize(
    "settings",
    [COMPACT, MaskRcnnSettings(backbone="resnet18.a1_in1k", channels=32, regions_per_image=48)],
    ids=lambda settings: settings.architecture,
)
def test_a_few_real_images_reach_mask_ap50_of_90(shared_data, settings):
    rng = np.random.default_rng(0)
    sources = read_coco(shared_data / "evaluation" / "komatsuna" / "train.json").images[40::90]
    images = [random_crop(rng, image, SIZE_PX, 0.28, image.labels[0]) for image in sources]
    images = [replace(image, complete=None) for image in images]
    assert sum(len(image.labels) for image in images) >= 10
    torch.manual_seed(0)
    schedule = Schedule(steps=100, learning_rate=2e-3, frozen_parts=0)
    trainer = Trainer(build_network(settings, 1, pretrained=False), schedule, torch.device("cpu"))
    list(trainer.steps([images] * (schedule.steps + 1)))

    segmenter = torch_segmenter(trainer.averaged, ["leaf"], 0.1)
    found = segmenter.segment(np.stack([image.pixels() for image in images]))
    scores = COCOeval(as_coco([image.labels for image in images]), as_coco(found))
    scores.evaluate()
    scores.accumulate()
    scores.summarize()
    assert scores.stats[1] >= 0.9
