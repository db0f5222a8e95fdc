"""What the pixels say about a few labels, with no network: how large, and where else."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.crops import paint
from orthoseg.datasets.records import LabelledImage

Floats = NDArray[np.float64]

_SCALES = (1 / 12, 1 / 6, 1 / 3, 2 / 3)
_FOLDS = 5
_BACKGROUND_SAMPLES = 20_000
_TYPICAL_SHARE = 0.4
"""A look-alike is as plant-like as this share of the labels, so this share of plants is found."""


def find_lookalikes(images: Sequence[LabelledImage], size_px: float) -> list[Floats]:
    """(N, 2) x and y in each image: unlabelled spots that look like typical labelled plants.

    Colour and texture at four scales are modelled as one Gaussian at the labels and another on the
    `complete` ground. The labels set the bar, each scored by a model that has not seen it.
    """
    step = max(1, round(size_px / 6))
    rng = np.random.default_rng(0)
    total = max(1, sum(_ground(image, step).sum() for image in images))
    around, background = [], []
    for image in images:
        features = _features(image.pixels(), size_px, step)
        sampled = rng.random(features.shape[:2]) < _BACKGROUND_SAMPLES / total
        background.append(features[sampled & _ground(image, step)])
        for label in image.labels:
            x, y = (np.reshape(label.box, (2, 2)).mean(axis=0) / step).astype(int)
            rows = np.clip(y + np.arange(-1, 2), 0, features.shape[0] - 1)
            cols = np.clip(x + np.arange(-1, 2), 0, features.shape[1] - 1)
            around.append(features[np.ix_(rows, cols)].reshape(9, -1))
    plants, ground = np.array(around, float), np.concatenate(background).astype(float)
    if len(plants) < _FOLDS or len(ground) < 2:
        return [np.zeros((0, 2)) for _ in images]

    fold = np.arange(len(plants)) % _FOLDS
    unseen = [_fit(plants[fold != k, 4], ground)(plants[fold == k]) for k in range(_FOLDS)]
    bar = np.quantile(np.concatenate(unseen).max(axis=1), 1 - _TYPICAL_SHARE)
    score = _fit(plants[:, 4], ground)
    found = []
    for image in images:
        scores = score(_features(image.pixels(), size_px, step)).astype(np.float32)
        reach = 2 * round(size_px / step / 2) + 1
        peaks = scores == cv2.dilate(scores, np.ones((reach, reach), np.uint8))
        # What runs on from a label without a break is the rest of a large plant.
        _, spot = cv2.connectedComponents((scores > bar).view(np.uint8))
        known = np.append(spot[_labelled(image, size_px)[::step, ::step]], 0)
        rows, cols = np.nonzero(peaks & _ground(image, step) & ~np.isin(spot, known))
        found.append(np.c_[cols, rows] * step + 0.5)
    return found


def plant_radius_px(patches: Sequence[NDArray[np.uint8]]) -> float | None:
    """The typical radius of the plants at the centres of equal square patches.

    It is that of the disc whose colour differs most from the ring around it, on average over the
    plants, which blurs their neighbours into an even ground. None if no disc stands out.
    """
    stack = np.array([cv2.cvtColor(patch, cv2.COLOR_RGB2Lab) for patch in patches], np.float32)
    side = stack.shape[1]
    distance = np.hypot(*(np.indices((side, side)) - (side - 1) / 2)).ravel()
    radii = np.geomspace(1.5, side / 3, 32)[:, None]
    disc, ring = distance <= radii, (distance > radii) & (distance <= 1.5 * radii)
    weights = disc / disc.sum(axis=1, keepdims=True) - ring / ring.sum(axis=1, keepdims=True)
    contrast = weights.astype(np.float32) @ stack.reshape(len(stack), -1, 3)
    strength = np.linalg.norm(contrast.mean(axis=0), axis=1)
    best = int(strength.argmax())
    noise = np.linalg.norm(contrast[:, best].std(axis=0)) / len(stack) ** 0.5
    return float(radii[best, 0]) if strength[best] > 2 * noise else None


def _features(rgb: NDArray[np.uint8], size_px: float, step: int) -> NDArray[np.float32]:
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab).astype(np.float32)
    roughness = np.log1p(np.abs(cv2.Laplacian(lab[..., 0], cv2.CV_32F)))
    channels = np.dstack([lab, roughness])
    blurred = (cv2.GaussianBlur(channels, (0, 0), scale * size_px) for scale in _SCALES)
    return np.dstack([layer[::step, ::step] for layer in blurred]).astype(np.float32)


def _fit(plants: Floats, ground: Floats) -> Callable[[NDArray[np.floating]], Floats]:
    """The log of how much likelier features are at a plant's centre than anywhere on the ground."""
    count, features = plants.shape
    ground_spread = np.cov(ground.T) + 1e-3 * np.eye(features)
    # A few dozen plants cannot fill a covariance, so theirs leans on the ground's.
    plant_spread = (count * np.cov(plants.T) + features * ground_spread) / (count + features)
    models = [
        (samples.mean(axis=0), np.linalg.cholesky(np.linalg.inv(spread)))
        for samples, spread in ((plants, plant_spread), (ground, ground_spread))
    ]

    def score(values: NDArray[np.floating]) -> Floats:
        from_plants, from_ground = ((((values - mean) @ w) ** 2).sum(-1) for mean, w in models)
        # Capped, so that a roof or a puddle, unlike anything, does not pass for a plant.
        return np.asarray(np.minimum(from_ground, 4 * features) - from_plants)

    return score


def _ground(image: LabelledImage, step: int) -> NDArray[np.bool_]:
    whole = np.ones((image.height, image.width), bool) if image.complete is None else image.complete
    return whole[::step, ::step]


def _labelled(image: LabelledImage, size_px: float) -> NDArray[np.bool_]:
    labelled = np.zeros((image.height, image.width), bool)
    for label in image.labels:
        if label.is_point:
            cv2.circle(labelled.view(np.uint8), (label.col, label.row), round(0.7 * size_px), 1, -1)
        else:
            paint(labelled, label)
    return labelled
