"""The content of `summary.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from math import isnan
from pathlib import Path
from typing import Any

from orthoseg import __version__
from orthoseg.analysis.photos import PhotoResults
from orthoseg.analysis.results import Results
from orthoseg.measure.indices import INDICES
from orthoseg.measure.results import (
    Fit,
    Interval,
    Leaves,
    Severity,
    VerifiedCount,
    WeightModel,
    Yield,
)
from orthoseg.notices import Notice, notes, texts
from orthoseg.outputs.weight_names import exported_name
from orthoseg.survey.manifest import ModelRecord
from orthoseg.survey.photos import PhotoManifest
from orthoseg.units import sized

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SurveyResult:
    """Where a survey lies, and what its `summary.json` says."""

    folder: Path
    summary: Mapping[str, Any]
    notices: Sequence[Notice] = ()

    @property
    def count(self) -> int:
        return int(self.summary["count"])


def summarise(results: Results) -> dict[str, Any]:
    """Plain values, ready for JSON. Parts that need an input are absent without it."""
    counted = results.plants[results.plants["counted"]]
    hotspots = results.hotspots["kind"]
    has_ranks = "vigour_rank" in counted and counted["vigour_rank"].notna().any()
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "orthoseg_version": __version__,
        "count": results.count,
        "count_by_class": dict(results.count_by_class),
        "verified_count": _verified(results.verified),
        "count_reliable": not results.doubts,
        "count_doubts": list(results.doubts),
        "added_points": int(counted["added"].sum()),
        "excluded": dict(results.excluded),
        "other_plants": results.other_plants,
        "surveyed_area_m2": results.surveyed_area_m2,
        "canopy_area_m2": results.canopy_area_m2,
        "density_per_m2": results.density_per_m2,
        "median_plant": {
            name: float(counted[name].median())
            for name in ("area_m2", "length_m", "width_m", "height_m", *INDICES)
            if name in counted and counted[name].notna().any()
        },
        "weak_plants": len(results.weak_plants) if has_ranks else None,
        "cell_size_m": results.maps.cell_size_m,
        "hotspot_cells": {kind: int((hotspots == kind).sum()) for kind in ("hot", "cold")},
        "suggested_patches": len(results.patches),
        "pattern": None,
        "rows": None,
        "emergence_percent": results.emergence_percent,
        "stand_percent": results.stand_rate and _interval(results.stand_rate),
    }
    if pattern := results.pattern:
        summary["pattern"] = {
            name: value.tolist() if hasattr(value, "tolist") else value
            for name, value in asdict(pattern).items()
        }
    if stand := results.stand:
        figures = {name: value for name, value in vars(stand).items() if name != "missing"}
        summary["rows"] = figures | {"rows": len(stand.rows), "gaps": len(stand.gaps)}
    if (plots := results.plots) is not None:
        summary["plots"] = {
            "plots": len(plots),
            "imaged": int(plots["count"].notna().sum()),
            "count": int(plots["count"].sum()),
            "unreliable": int((~plots["count_reliable"]).sum()),
        }
    if groups := results.groups:
        ranking = groups.ranked(groups.leading)
        summary["groups"] = {
            "by": groups.by,
            "trait": exported_name(groups.leading, results.weight_name),
            "ranking": ranking.astype(object).where(ranking.notna(), None).to_dict("records"),
        }
    if weeds := results.weeds:
        figures = {name: value for name, value in vars(weeds).items() if name != "maps"}
        summary["weeds"] = figures | {"level": str(weeds.level), "zones": len(weeds.zones)}
    if sample := results.verification:
        summary["sample"] = {
            "patches": len(sample.patches),
            "checked": sample.checked,
            "skipped": sample.skipped,
            "advice": sample.advice,
        }
    if results.count_check:
        summary["quadrats"] = asdict(results.count_check)
    if results.dry_weight:
        summary |= _yield(results.dry_weight)
    return (
        summary
        | _foliage(results.leaves, results.severity)
        | {"warnings": texts(results.notices), "inputs_read": notes(results.notices)}
        | {"crs": results.crs.to_string()}
        | {"mosaic": asdict(results.manifest.mosaic), **_models(results.models)}
        | {"settings": asdict(results.manifest.settings), "analysis": results.options.stored()}
    )


def summarise_photos(manifest: PhotoManifest, results: PhotoResults) -> dict[str, Any]:
    doubts = results.doubts
    return {
        "format_version": FORMAT_VERSION,
        "orthoseg_version": __version__,
        "source": manifest.source,
        "photos": len(manifest.photos),
        "failed": manifest.failed,
        "count": results.count,
        "count_by_class": results.count_by_class,
        **({} if doubts is None else {"count_reliable": not doubts, "count_doubts": doubts}),
        "excluded": results.excluded,
        **_foliage(results.leaves, results.severity),
        "warnings": texts(results.notices),
        "inputs_read": notes(results.notices),
        **_models(manifest.models),
        "settings": {"pixel_size_m": manifest.pixel_size_m},
        "analysis": manifest.scale_options | manifest.analysis,
    }


def _verified(count: VerifiedCount | None) -> dict[str, Any] | None:
    if count is None:
        return None
    more = {f"{goal}%": patches for goal, patches in count.more_patches.items()}
    return asdict(count) | {"more_patches": more}


def _interval(total: Interval) -> dict[str, Any]:
    return asdict(total) | {
        end: None for end in ("estimate", "low", "high") if isnan(getattr(total, end))
    }


def _models(by_layer: Mapping[str, ModelRecord]) -> dict[str, Any]:
    first, *later = by_layer
    keys = {first: "model"} | {n: "leaf_model" if n == "leaves" else "lesion_model" for n in later}
    return {key: asdict(by_layer[layer]) for layer, key in keys.items()}


def _foliage(leaves: Leaves | None, severity: Sequence[Severity]) -> dict[str, Any]:
    """`leaves` and `severity`, each where it was looked for."""
    summary: dict[str, Any] = {}
    if leaves:
        table = leaves.table
        area, length = sized(table, "area_m2"), sized(table, "length_m")
        lengths, scored = table[length].dropna(), table["lgci"].dropna()
        summary["leaves"] = {
            "count": len(table),
            f"leaf_{area}": float(table[area].sum()),
            f"median_{length}": float(lengths.median()) if len(lengths) else None,
            "scored": len(scored),
            "mean_lgci": float(scored.mean()) if len(scored) else None,
            "lgci_weights": leaves.scale and leaves.scale.weighting,
        }
    for each in severity:
        whole, *classes = each.by_class.to_dict("records")
        by_class = dict(zip(each.by_class.index[1:], classes, strict=True))
        figures = {"count": each.count, **whole, "by_class": by_class}
        summary.setdefault("severity", {})[each.hosts] = figures
    return summary


def _yield(result: Yield) -> dict[str, Any]:
    totals: dict[str, Interval | None] = {
        "by_regression": result.by_regression_kg,
        "by_mean_weight": result.by_mean_weight_kg,
        "by_corrected_count": result.by_corrected_count_kg,
    }
    return {
        "yield_kg": {method: _interval(total) for method, total in totals.items() if total},
        "yield_kg_by_class": {name: _interval(total) for name, total in result.by_class_kg.items()},
        "harvest": {
            "weight": result.weight_name,
            "share_outside_range": result.share_outside_range,
            "assumptions": result.assumptions,
            "models": [_model(model) for model in result.models],
        },
    }


def _model(model: WeightModel) -> dict[str, Any]:
    return {
        "class": model.plant_class,
        "plants": len(model.weight_g),
        "mean_weight_g": float(model.weight_g.mean()),
        "predictor": model.predictor,
        "curve": model.fit.curve if model.fit else None,
        "fits": {fit.curve: _fit(fit) for fit in model.fits},
        "outliers": list(model.outliers),
    }


def _fit(fit: Fit) -> dict[str, Any]:
    shown = ("formula", "a", "b", "bias_correction", "r2", "cv_r2", "cv_rmse_g", "samples")
    return {name: getattr(fit, name) for name in shown}
