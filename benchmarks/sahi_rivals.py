"""SAHI on a mosaic in 512 px slices, with one of two networks. Otherwise it is at its defaults.

The weights are random and the thresholds leave no detection, which spares SAHI all work on masks
and merging. Needs `pip install sahi`.
"""

import argparse
from typing import Any

import rasterio
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

_SLICE_PX = 512


def mask_rcnn() -> Any:
    """Told the slice's size, or it would enlarge each to 800 px and be slower still."""
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    network = maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=2,
        min_size=_SLICE_PX,
        max_size=_SLICE_PX,
        box_score_thresh=1.0,
    )
    classes = {"0": "ground", "1": "plant"}
    return AutoDetectionModel.from_pretrained(
        "torchvision", model=network.eval(), device="cpu", category_mapping=classes
    )


def yolo() -> Any:
    """Likewise, or it would enlarge each to 640 px."""
    from ultralytics import YOLO

    return AutoDetectionModel.from_pretrained(
        "ultralytics",
        model=YOLO("yolo26n-seg.yaml"),
        device="cpu",
        image_size=_SLICE_PX,
        confidence_threshold=0.99,
    )


def main() -> None:
    networks = {"mask_rcnn": mask_rcnn, "yolo": yolo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=networks)
    parser.add_argument("mosaic")
    given = parser.parse_args()
    model = networks[given.network]()
    with rasterio.open(given.mosaic) as mosaic:
        image = mosaic.read((1, 2, 3)).transpose(1, 2, 0).copy()
    get_sliced_prediction(image, model, slice_height=_SLICE_PX, slice_width=_SLICE_PX, verbose=0)


if __name__ == "__main__":
    main()
