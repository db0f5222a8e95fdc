"""Fits the `WEIGHTS` of `orthoseg.measure.lookalikes`, and prints them. Run it after retraining.

It reads no evaluation set. The plants model learned from most of these sets, so they are shrunk,
and also dulled, until it is as timid as on a new kind of field.

Two weights are set by hand, below their fitted values. "on no row": as fitted, the evaluation sets
of scattered plants were counted far too high. "alone": so that empty ground gains nothing.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from benchmarks.pictures import Boxes, join_pictures
from benchmarks.scoring import DATA
from orthoseg.datasets import loose
from orthoseg.datasets.augment import vary_camera
from orthoseg.datasets.coco import read_coco
from orthoseg.datasets.generated.field import generate_field
from orthoseg.datasets.records import LabelledImage
from orthoseg.detect.search import Search, detect
from orthoseg.measure.lookalikes import WEIGHTS, Field, evidence
from orthoseg.measure.population import other_plants
from orthoseg.measure.row_places import FEWEST_PLANTS
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.options.detection import DetectionOptions
from orthoseg.refining.learning import fit
from orthoseg.refining.rivals import find_rivals, winners
from orthoseg.segment.boxes import ALWAYS_SPARE
from orthoseg.segment.candidates import Candidates, mean_rgb
from orthoseg.segment.loading import load_model
from orthoseg.segment.model import Model

BY_HAND = {"on no row": -1.5, "alone": -4.0}
# Each set's zoom. Weeds are not plants in the sets that name a crop.
_SETS = {
    "sugar-beet/train.json": (0.25, "sugarbeet"),
    "potato/train.json": (0.25, "potato"),
    "soy/val.json": (0.3, ""),
    "mixed-trees/wild.json": (0.6, ""),
    "mixed-trees/suburb.json": (0.33, ""),
    "mixed-trees/palms.json": (0.5, ""),
    "oil-palm/boxes.json": (0.25, ""),
    "neon-trees/train.json": (0.5, ""),
    "vegetables/lettuce.json": (0.33, ""),
    "vegetables/cabbage.json": (0.17, ""),
    "dock/train.json": (0.25, ""),
    "no-plants/train.json": (0.5, ""),
}
_MOST_PICTURES = 30
_GENERATED_FIELDS = 50
_MOST_FROM_A_FIELD = 100
_FREEDOM = 10.0


def dulled(image: LabelledImage) -> LabelledImage:
    """Greyer, flatter and blurred."""
    rgb = image.pixels().astype(np.float32)
    rgb += 0.55 * (rgb.mean(2, keepdims=True) - rgb)
    rgb = 0.7 * rgb + 0.2 * rgb.mean()
    return replace(image, source=cv2.GaussianBlur(rgb, (0, 0), 1).astype(np.uint8))


def fields(rng: np.random.Generator) -> Iterator[list[LabelledImage]]:
    for name, (zoom, crop) in _SETS.items():
        labels, images = read_coco(DATA / "trainable" / name), []
        for image in labels.images[:_MOST_PICTURES]:
            plants = tuple(x for x in image.labels if crop in ("", labels.classes[x.label]))
            images.append(loose.zoomed(replace(image, labels=plants), zoom))
        yield from (images, list(map(dulled, images)))
    for number in range(_GENERATED_FIELDS):
        image = generate_field(rng, 512, plant_size_px=(9, 60))
        image = replace(image, source=vary_camera(rng, image.pixels(), 1.0))
        yield [dulled(image) if number % 2 else image]


def searched(images: list[LabelledImage], model: Model) -> tuple[Candidates, Boxes, Boxes]:
    """The candidates, their centres on the map, and the labels there."""
    with TemporaryDirectory() as folder:
        _, labels = join_pictures(images, path := Path(folder, "mosaic.tif"))
        with open_mosaic(path) as mosaic:
            search = Search.plan(mosaic, model, DetectionOptions(resolution="native"))
            found = np.concatenate([tile.candidates for tile, _ in detect(search) if tile])
    xy = np.column_stack(search.view.transform @ tuple(found["centre"].T.astype(float)))
    return found, xy, np.concatenate(labels)


def examples(images: list[LabelledImage], model: Model) -> NDArray[np.float64]:
    """A row for each weak candidate: its evidence, and last whether it is a label's best."""
    every, on_map, labels = searched(images, model)
    xy, area, score, colour, neighbours = (
        every[name].astype(float) for name in ("centre", "area", "score", "colour", "neighbours")
    )
    found, threshold = every["is_found"], model.score_threshold or 0
    counted = found.copy()
    counted[found] = ~other_plants(xy[found], area[found], score[found], mean_rgb(every[found]))
    if counted.sum() < FEWEST_PLANTS:
        return np.empty((0, len(WEIGHTS) + 1))
    rivals = find_rivals(every)
    is_free = ~found & ~(rivals @ found) & (score >= ALWAYS_SPARE * threshold)
    weak = winners(rivals, score * is_free)
    reach = (labels[:, 2:] - labels[:, :2]).max(1, keepdims=True) / 2
    is_near = (cdist((labels[:, :2] + labels[:, 2:]) / 2, on_map) <= reach) & (found | weak)
    is_best = np.isin(np.arange(len(every)), (is_near * score).argmax(1)[is_near.any(1)])
    columns = xy, area, score, colour, neighbours[:, 0], counted
    signs = evidence(Field(*(column[counted | weak] for column in columns)), threshold)
    return np.column_stack([*(signs[name] for name in WEIGHTS), is_best[weak]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="plants")
    model = replace(load_model(parser.parse_args().model), keeps_candidates=True)
    rng = np.random.default_rng(0)
    each = [examples(images, model) for images in fields(rng)]
    rows = np.concatenate([rng.permutation(own)[:_MOST_FROM_A_FIELD] for own in each])
    weights = fit(rows[:, :-1], rows[:, -1], np.zeros(len(rows)), np.full(len(WEIGHTS), _FREEDOM))
    print(f"{len(rows)} weak candidates, of which {rows[:, -1].mean():.0%} are plants")
    for name, weight in zip(WEIGHTS, weights, strict=True):
        fitted = f"  # fitted as {weight:.2f}" if name in BY_HAND else ""
        print(f'    "{name}": {BY_HAND.get(name, weight):.2f},{fitted}')


if __name__ == "__main__":
    main()
