import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import orthoseg
from orthoseg.datasets.coco import read_coco
from orthoseg.segment.loading import load_model

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
STATS = "ap ap50 ap75 ap_small ap_medium ap_large - - ar ar_small ar_medium ar_large"


def results_of(segmenter, image, image_id, potato, weed):
    """As COCO results. The model has one class, so its small plants are called weeds."""
    for one in segmenter.segment(image.pixels()[None])[0][:100]:
        whole = np.zeros((image.height, image.width), np.uint8, order="F")
        whole[one.row :, one.col :][: one.mask.shape[0], : one.mask.shape[1]] = one.mask
        rle = coco_mask.encode(whole)
        yield {
            "image_id": image_id,
            "category_id": potato if one.mask.sum() > 700 else weed,
            "segmentation": rle | {"counts": rle["counts"].decode()},
            "score": one.score,
        }


def test_the_bundled_models_potatoes_score_as_in_plain_pycocotools(shared_data, tmp_path):
    home = shared_data / "trainable" / "potato"
    document = json.loads((home / "val.json").read_bytes())
    document["images"] = document["images"][::7]
    ids = [image["id"] for image in document["images"]]
    document["annotations"] = [a for a in document["annotations"] if a["image_id"] in ids]
    (labels := tmp_path / "labels.json").write_text(json.dumps(document), "utf-8")
    segmenter = load_model("plants", "cpu", score_threshold=0.1).segmenter
    categories = [category["id"] for category in document["categories"]]
    results = [
        result
        for image_id, image in zip(ids, read_coco(labels, home).images, strict=True)
        for result in results_of(segmenter, image, image_id, *categories)
    ]
    (found := tmp_path / "results.json").write_text(json.dumps(results), "utf-8")
    metrics = orthoseg.evaluate((home, labels), tmp_path / "out", predictions=found).metrics

    for shape, kind in (("mask", "segm"), ("box", "bbox")):
        true = COCO(labels)
        plain = COCOeval(true, true.loadRes(str(found)), kind)
        plain.evaluate(), plain.accumulate(), plain.summarize()
        assert 0.05 < plain.stats[0] < 0.95
        for name, expected in zip(STATS.split(), plain.stats, strict=True):
            if name != "-":
                wanted = None if expected < 0 else pytest.approx(expected, abs=1e-6)
                assert metrics[f"{shape}_{name}"] == wanted, name
