"""A model or its predictions against labels, and the files that say how they compare."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import shapely
from geopandas import GeoSeries

from orthoseg import __version__
from orthoseg.datasets.records import LabelSet
from orthoseg.errors import OrthosegError
from orthoseg.evaluation.scene import Scene
from orthoseg.evaluation.scores import compare, score_scenes
from orthoseg.json_file import write_json
from orthoseg.labels.mosaic_labels import MosaicLabels
from orthoseg.labels.read import Pair, check_options, is_layer
from orthoseg.labels.read_mosaic import read_mosaic_labels
from orthoseg.measure.agreement import agreement
from orthoseg.notices import collecting, notify, texts
from orthoseg.options.detection import DetectionOptions
from orthoseg.options.labels import EvaluateOptions
from orthoseg.outputs.own_files import replacing
from orthoseg.outputs.publish import check_is_no_file
from orthoseg.outputs.report.evaluation import write_evaluation_report
from orthoseg.progress import Progress
from orthoseg.scoring.mistake_layers import write_mistakes
from orthoseg.scoring.predictions import (
    Predictions,
    Predictor,
    at_threshold,
    read_image_predictions,
    read_layer_predictions,
)
from orthoseg.scoring.references import (
    Reference,
    image_reference,
    make_scenes,
    mosaic_reference,
    read_reference_images,
)
from orthoseg.scoring.traits import matched_traits
from orthoseg.segment.external import is_checkpoint

FORMAT_VERSION = 1


@dataclass(frozen=True)
class EvaluationResult:
    folder: Path
    metrics: dict[str, Any]
    """As in `metrics.json`."""


@dataclass
class _Answers:
    """What one model or file says of every reference."""

    name: str
    threshold: float | None
    found: list[Predictions] = field(default_factory=list)
    trained_ground_wkt: str | None = None


def score(
    pairs: Sequence[Pair], folder: Path, options: EvaluateOptions, progress: Progress
) -> EvaluationResult:
    files, against = options.predictions, options.against
    if options.model is None and not files:
        raise OrthosegError("There must be one thing to score. Give --model or --predictions.")
    if len(files) not in (0, 1, len(pairs)):
        raise OrthosegError("Give --predictions once, or once for each --data.")
    if files and (against is None or _is_file(against)):
        options.refuse("model", "needs a model to run, and these are predictions. Drop it.")
    check_options(pairs, options)
    check_is_no_file(folder)
    with collecting() as notices:
        truths = [
            read_mosaic_labels(images, labels, options, everywhere=True)
            if is_layer(labels)
            else read_reference_images(images, labels, need_pixels=not files)
            for images, labels in pairs
        ]

        def answers_of(model: object, given: Sequence[str | Path]) -> _Answers:
            if given:
                return _from_files(given, pairs, truths, options.min_score)
            how = options.part(DetectionOptions).changed(model=model)
            return _from_model(Predictor(how, options.min_score, progress), truths)

        answers = answers_of(options.model, files)
        other = None if against is None else answers_of(against, [against] * _is_file(against))
        mosaics = [truth for truth in truths if isinstance(truth, MosaicLabels)]
        references = [reference for truth in truths for reference in _references(truth)]
        scenes, classes, by_class = make_scenes(references, answers.found)
        _warn(mosaics, scenes, answers)
    progress("Scoring", 0, 1)
    scores = score_scenes(scenes, classes, by_class=by_class, attributes=options.by)
    sizes = matched_traits(scenes, references)
    metrics = {
        "format_version": FORMAT_VERSION,
        "orthoseg_version": __version__,
        "scored": answers.name,
        "data": [[str(part) for part in pair] for pair in pairs],
        "score_threshold": answers.threshold,
        "warnings": texts(notices),
        "notes": [*(one.note for one in mosaics), *(one.note for one in answers.found if one.note)],
        **scores.metrics,
        "traits": {name: asdict(agreement(*pair)) for name, pair in sizes.items()},
    }
    if other is not None:
        their_scenes, their_classes, theirs_by_class = make_scenes(references, other.found)
        theirs = score_scenes(their_scenes, their_classes, by_class=by_class and theirs_by_class)
        ours = (
            scores
            if theirs_by_class or not by_class
            else score_scenes(scenes, classes, by_class=False)
        )
        metrics["comparison"] = {"against": other.name, "scores": compare(ours, theirs)}

    pictures = [reference.picture for reference in references]
    with replacing(folder, "evaluation") as staging:
        write_json(metrics, staging / "metrics.json")
        write_evaluation_report(metrics, scenes, sizes, pictures, staging / "evaluation.html")
        if mosaics:
            write_mistakes(scenes, references, classes, staging / "mistakes.gpkg")
    return EvaluationResult(folder, metrics)


def _is_file(spec: object) -> bool:
    """Of predictions, and not a model."""
    return isinstance(spec, str | Path) and (
        (Path(spec).is_file() and not is_checkpoint(spec)) or is_layer(spec)
    )


def _references(truth: MosaicLabels | LabelSet) -> list[Reference]:
    if isinstance(truth, MosaicLabels):
        return [mosaic_reference(truth)]
    return [image_reference(image, truth.classes) for image in truth.images]


def _from_model(predictor: Predictor, truths: Sequence[MosaicLabels | LabelSet]) -> _Answers:
    model = predictor.model
    answers = _Answers(model.name, predictor.threshold, [], model.trained_ground_wkt)
    for truth in truths:
        if isinstance(truth, MosaicLabels):
            answers.found.append(predictor.on_mosaic(truth))
        else:
            answers.found.extend(predictor.on_images(truth))
    return answers


def _from_files(
    files: Sequence[str | Path],
    pairs: Sequence[Pair],
    truths: Sequence[MosaicLabels | LabelSet],
    min_score: float | None,
) -> _Answers:
    found = []
    for number, (pair, truth) in enumerate(zip(pairs, truths, strict=True)):
        path = files[number % len(files)]
        if isinstance(truth, MosaicLabels):
            found.append(read_layer_predictions(path, truth))
        else:
            found += read_image_predictions(path, *pair, truth)
    name = ", ".join(Path(path).name for path in files)
    return _Answers(name, min_score, [at_threshold(one, min_score) for one in found])


def _warn(mosaics: Sequence[MosaicLabels], scenes: Sequence[Scene], answers: _Answers) -> None:
    for ground in mosaics:
        name = ground.mosaic.path.name
        hull = shapely.geometrycollections(ground.plants.geometry.to_numpy()).convex_hull
        if not ground.is_drawn and hull.area < 0.4 * ground.area.area:
            notify(
                "labels.partial",
                f"The labels span {hull.area / ground.area.area:.0%} of {name}, and any plant "
                "beyond them counts as a false detection. If that is wrong, give --labelled-area.",
            )
        if answers.trained_ground_wkt and ground.frame.crs.geodetic_crs and len(ground.used):
            trained = GeoSeries.from_wkt([answers.trained_ground_wkt], crs=4326)
            centres = shapely.centroid(ground.used.geometry.to_numpy())
            if seen := shapely.intersects(trained.to_crs(ground.frame.crs).iloc[0], centres).mean():
                notify(
                    "labels.trained_on",
                    f"{seen:.0%} of the labels of {name} lie on ground that the model learned "
                    "from, so these scores are too high. Score it on other ground.",
                )
    labels = [label for scene in scenes for label in scene.plants]
    if made := sum("model" in str(label.attributes.get("labelled_by", "")) for label in labels):
        notify("labels.by_model", f"{made:,} of the {len(labels):,} labels are model-labelled.")
