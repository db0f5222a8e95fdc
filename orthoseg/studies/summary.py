"""A study's trials as one line for each model, scale, input size and data set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t as student

from orthoseg.datasets.classes import class_coverage, class_gini

Row = dict[str, Any]
_KEYS = ["model", "scale", "input_px", "data"]
_AS_EVALUATED = (
    *(f"{shape}_{name}" for shape in ("mask", "box") for name in ("ap", "ap50", "ap75", "ar")),
    *("miou", "macc", "f1"),
)
_OF_COUNTS = {f"count_{name}": name for name in ("accuracy", "mae", "rmse", "r2")}
_OF_CLASSES = {"class_coverage": class_coverage, "class_gini": class_gini}
_COSTS = ("latency_ms", "megapixels_per_s", "parameters", "gflops", "steps", "training_minutes")
_MEASURES = [*_AS_EVALUATED, *_OF_COUNTS, *_OF_CLASSES, *_COSTS]


def scores_of(metrics: Mapping[str, Any]) -> Row:
    """A trial's scores, from `evaluate`'s. Class coverage and Gini are of the predictions."""
    found = [own["predicted"] for own in metrics["by_class"].values() if "predicted" in own]
    return (
        {name: metrics[name] for name in _AS_EVALUATED}
        | {name: metrics["count"][key] for name, key in _OF_COUNTS.items()}
        | {name: of(found) if len(found) > 1 else None for name, of in _OF_CLASSES.items()}
    )


def summarise(rows: Sequence[Mapping[str, Any]]) -> list[Row]:
    """Each score's mean and standard deviation over the trials. Undefined values are None.

    `main_score` is the strictest that the labels allow. `difference` is in that score, from the
    data set's first line, over the folds that both have finished, or else the seeds.
    """
    if not rows:
        return []
    table = pd.DataFrame(rows)
    # Trials of an earlier release lack some columns.
    table = table.reindex(columns=list({*table, *_KEYS, *_MEASURES, "start", "is_part"}))
    table[_MEASURES] = table[_MEASURES].astype(float)
    lines = []
    firsts: dict[str, tuple[pd.Series, bool]] = {}
    for key, own in table.groupby(_KEYS, sort=False, dropna=False):
        line: Row = dict(zip(_KEYS, key, strict=True)) | {"trials": len(own)}
        line |= {"start": own["start"].iloc[0], "is_part": bool(own["is_part"].eq(True).any())}
        alike = table[table["data"] == line["data"]]
        main = next((name for name in ("mask_ap", "box_ap") if alike[name].notna().any()), "f1")
        for name in _MEASURES:
            line |= {name: own[name].mean(), f"{name}_sd": own[name].std()}
        # Seeds of one fold are scored on the same images, so they count as one.
        pairing = own["fold"] if own["fold"].notna().all() else own["seed"].fillna(-1)
        paired = own[main].groupby(pairing).mean()
        first, first_is_part = firsts.setdefault(line["data"], (paired, line["is_part"]))
        ends = own["intervals"].iloc[0].get(main) if len(own) == 1 else None
        line |= {"main_score": main} | dict(zip(("low", "high"), ends or (None, None), strict=True))
        same_images = line["is_part"] == first_is_part
        line |= _difference(paired if same_images and first is not paired else None, first)
        lines.append({name: None if pd.isna(value) else value for name, value in line.items()})
    return lines


def _difference(own: "pd.Series | None", first: pd.Series) -> Row:
    mean = reach = np.nan
    if own is not None:
        # A ready model has no seed: its one score stands against each of the other's.
        mine, theirs = (side.iloc[0] if list(side.index) == [-1] else side for side in (own, first))
        differences = pd.Series(mine - theirs).dropna()
        mean = differences.mean()
        if len(differences) > 1:
            reach = student.ppf(0.975, len(differences) - 1) * differences.sem()
    return {"difference": mean, "difference_low": mean - reach, "difference_high": mean + reach}
