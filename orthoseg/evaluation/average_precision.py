"""COCO's AP and AR through pycocotools, with no cap on the plants in an image.

pycocotools compares every prediction with every label of an image, in Python, and holds masks of
the image's size. So it is given overlaps worked out here, in bundles: a few plants with all the
predictions that could match them. No match crosses a bundle's edge, so the scores are the same.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from orthoseg.datasets.records import Label
from orthoseg.datasets.shapes import StatedLabel, stated_box
from orthoseg.evaluation.overlaps import box_overlaps, mask_overlaps
from orthoseg.evaluation.scene import Scene, scores_of

Shape = Literal["mask", "box"]
UnitsOf = Callable[[Scene, Sequence[Label]], NDArray[np.intp]]

_BUNDLE = 24
_LOWEST_IOU = 0.49
_UNCAPPED = 10**9
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class _Bundle:
    unit: int
    labels: Sequence[Label]
    predictions: Sequence[Label]
    ranks: NDArray[np.intp]
    """Each prediction's place among all, best first. Ties keep their order, as in pycocotools."""
    iou: NDArray[np.float64]


class AveragePrecision:
    """Of the scenes' candidates. `units_of` says which unit of the bootstrap each thing is in."""

    def __init__(self, scenes: Sequence[Scene], shape: Shape, units_of: UnitsOf) -> None:
        scores = [scores_of(scene.candidates) for scene in scenes]
        ranks = np.argsort(np.argsort(-np.concatenate(scores), kind="stable"))
        by_scene = np.split(ranks, np.cumsum([len(some) for some in scores]))
        self._bundles = [
            bundle
            for scene, its_ranks in zip(scenes, by_scene, strict=False)
            for bundle in _bundles(scene, shape, its_ranks, units_of)
        ]

    def score(self, class_count: int, only: Callable[[Label], bool] | None = None) -> "Scored":
        """With a `class_count` of 1, regardless of class.

        With `only`, the other labels are ignored, with the predictions that match them.
        """
        labels, predictions = [], []
        for image_id, bundle in enumerate(self._bundles):
            for index, label in enumerate(bundle.labels):
                # COCO ignores a label whose area is outside the range that it scores.
                area = _label_area(label) if only is None or only(label) else -1
                labels.append((image_id, index, label, {"area": area, "iscrowd": label.crowd}))
            for index, one in enumerate(bundle.predictions):
                said = {"area": _prediction_area(one), "score": -int(bundle.ranks[index])}
                predictions.append((image_id, index, one, said))
        with redirect_stdout(io.StringIO()):
            sides = (_coco(side, len(self._bundles), class_count) for side in (labels, predictions))
            evaluation = _KnownOverlaps(*sides, "bbox")
            evaluation.bundles, evaluation.params.maxDets = self._bundles, [_UNCAPPED]
            if only is not None:
                evaluation.params.areaRng = evaluation.params.areaRng[:1]
            evaluation.evaluate()
            evaluation.accumulate()
        return Scored(evaluation)


@dataclass(frozen=True)
class Scored:
    _evaluation: "_KnownOverlaps"

    def summary(self, class_index: int | None = None) -> dict[str, float | None]:
        """ap, ap50, ap75 and ar; also by size, where that was scored. None where no label is."""
        chosen = slice(None) if class_index is None else slice(class_index, class_index + 1)
        precision = self._evaluation.eval["precision"][:, :, chosen, :, 0]
        recall = self._evaluation.eval["recall"][:, chosen, :, 0]
        found = {"ap": precision[..., 0], "ap50": precision[0, ..., 0]}
        found |= {"ap75": precision[5, ..., 0], "ar": recall[..., 0]}
        for index, size in enumerate(("small", "medium", "large")[: recall.shape[-1] - 1], 1):
            found |= {f"ap_{size}": precision[..., index], f"ar_{size}": recall[..., index]}
        return {
            name: float(values[values > -1].mean()) if (values > -1).any() else None
            for name, values in found.items()
        }

    def resampled(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """(draws, 2): AP and AP50, with each unit taken as often as a row of `weights` says."""
        evaluation = self._evaluation
        by_class: dict[int, list[Any]] = {}
        for entry in evaluation.evalImgs:
            if entry is not None and entry["aRng"] == evaluation.params.areaRng[0]:
                by_class.setdefault(entry["category_id"], []).append(entry)
        total, present = np.zeros((len(weights), 10)), np.zeros((len(weights), 1))
        for entries in by_class.values():
            units = [evaluation.bundles[entry["image_id"]].unit for entry in entries]
            true = weights[:, units] @ [np.count_nonzero(e["gtIgnore"] == 0) for e in entries]
            order = np.argsort(-np.concatenate([entry["dtScores"] for entry in entries]))
            unit = np.repeat(units, [len(entry["dtScores"]) for entry in entries])[order]
            counted = ~np.hstack([entry["dtIgnore"] for entry in entries]).astype(bool)[:, order]
            hit = (np.hstack([entry["dtMatches"] for entry in entries])[:, order] > 0) & counted
            for draw in np.flatnonzero(true):
                total[draw] += _area_under(hit, counted, weights[draw, unit], true[draw])
                present[draw] += 1
        means = np.divide(total, present, out=np.full_like(total, np.nan), where=present > 0)
        return np.c_[means.mean(axis=1), means[:, 0]]


class _KnownOverlaps(COCOeval):
    bundles: Sequence[_Bundle]

    def computeIoU(self, imgId: int, catId: int) -> Any:
        rows = sorted(self._dts[imgId, catId], key=lambda entry: -entry["score"])
        places = ([entry["index"] for entry in side] for side in (rows, self._gts[imgId, catId]))
        return self.bundles[imgId].iou[np.ix_(*places)]


def _area_under(
    hit: NDArray[np.bool_], counted: NDArray[np.bool_], weight: NDArray[np.float64], true: float
) -> list[float]:
    """COCO's 101-point AP at each IoU threshold, for weighted predictions, best first."""
    hits, all_found = (np.cumsum(which * weight, axis=1) for which in (hit, counted))
    precision = np.pad(hits / np.maximum(all_found, 1), ((0, 0), (0, 1)))
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return [
        best[np.searchsorted(found / true, _RECALLS)].mean()
        for best, found in zip(envelope, hits, strict=True)
    ]


def _coco(
    entries: Sequence[tuple[int, int, Label, dict[str, Any]]], images: int, class_count: int
) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(images)],
        "categories": [{"id": index} for index in range(class_count)],
        "annotations": [
            {"id": number, "image_id": image_id, "index": index, **said}
            | {"category_id": label.label if class_count > 1 else 0}
            for number, (image_id, index, label, said) in enumerate(entries, 1)
        ],
    }
    coco.createIndex()
    return coco


def _bundles(
    scene: Scene, shape: Shape, ranks: NDArray[np.intp], units_of: UnitsOf
) -> Iterator[_Bundle]:
    found, labels = scene.candidates, scene.labels
    if shape == "mask":
        shared = mask_overlaps(found, labels)
    else:
        shared = box_overlaps([*map(stated_box, found)], [*map(stated_box, labels)])
    on_crowd = np.array([label.crowd for label in labels], bool)[shared.true]
    iou = np.where(on_crowd, shared.shared / shared.predicted_areas[shared.predicted], shared.iou)
    near = iou >= _LOWEST_IOU
    things = len(found) + len(labels)
    if not things:
        return
    ends = shared.predicted[near], shared.true[near] + len(found)
    links = coo_array((iou[near], ends), (things, things)).tocsr()
    _, cluster = connected_components(links, directed=False)
    first = np.unique(cluster, return_index=True)[1]
    unit = units_of(scene, [*found, *labels])[first]
    order = np.argsort(unit, kind="stable")
    batch = np.empty(len(unit), np.intp)
    batch[order] = np.cumsum(np.bincount(cluster)[order]) // _BUNDLE + unit[order]
    members = np.argsort(batch[cluster], kind="stable")
    for some in np.split(members, np.flatnonzero(np.diff(batch[cluster][members])) + 1):
        rows, cols = some[some < len(found)], some[some >= len(found)]
        yield _Bundle(
            unit=int(unit[cluster[some[0]]]),
            labels=[labels[col - len(found)] for col in cols],
            predictions=[found[row] for row in rows],
            ranks=ranks[rows],
            iou=links[rows][:, cols].toarray(),
        )


def _label_area(label: Label) -> float:
    if isinstance(label, StatedLabel) and label.stated_area is not None:
        return label.stated_area
    return _own_area(label)


def _prediction_area(label: Label) -> float:
    """As pycocotools sizes results: by the box, where the file states one."""
    if isinstance(label, StatedLabel) and label.stated_box:
        return float(np.diff(np.reshape(label.stated_box, (2, 2)), axis=0).prod())
    return _own_area(label)


def _own_area(label: Label) -> float:
    return label.size_px**2 if label.mask is None else float(label.mask.sum())
