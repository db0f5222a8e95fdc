"""A study's page: models against data sets, and accuracy against scale and latency."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import cycle
from pathlib import Path
from typing import Any

from orthoseg.outputs.report.chart import SERIES, Axis, Chart
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.numbers import fixed
from orthoseg.outputs.report.page import write_page

Line = Mapping[str, Any]
SCORE_TITLES = {
    "mask_ap": "Mask AP",
    "mask_ap50": "Mask AP50",
    "mask_ap75": "Mask AP75",
    "mask_ar": "Mask AR",
    "box_ap": "Box AP",
    "miou": "mIoU",
    "f1": "F1",
}
_AXES = {
    **SCORE_TITLES,
    "scale": "Scale (1 is native)",
    "input_px": "Input size (px)",
    "latency_ms": "ms an image",
}
_SWEEPS = {"scale": "scale", "input_px": "input size"}


def line_title(line: Line) -> str:
    if line["input_px"]:
        return f"{line['model']} at {line['input_px']:.0f} px"
    return str(line["model"]) + (f" at scale {line['scale']:g}" if line["scale"] != 1 else "")


def with_spread(line: Line, score: str) -> str:
    """The mean, and the standard deviation where there were several trials."""
    spread = line[f"{score}_sd"]
    return fixed(line[score], 3) + ("" if spread is None else f" ± {spread:.3f}")


def write_study_report(study: Mapping[str, Any], path: Path) -> None:
    """`study` is as in `study.json`."""
    by_data: dict[str, list[Line]] = {}
    matrix: dict[str, dict[str, Line]] = {}
    for line in study["summary"]:
        by_data.setdefault(line["data"], []).append(line)
        matrix.setdefault(line_title(line), {})[line["data"]] = line
    colours = dict(zip(dict.fromkeys(line["model"] for line in study["summary"]), cycle(SERIES)))
    write_page(
        "study.html",
        path,
        study=study,
        today=date.today(),
        titles=SCORE_TITLES,
        line_title=line_title,
        with_spread=with_spread,
        matrix=matrix,
        by_data=by_data,
        best={
            data: max(line[line["main_score"]] or 0 for line in lines)
            for data, lines in by_data.items()
        },
        charts={data: _charts(lines, colours) for data, lines in by_data.items()},
    )


def _charts(lines: Sequence[Line], colours: Mapping[str, str]) -> list[Chart]:
    main = lines[0]["main_score"]
    scored = (line for line in lines if line[main] is not None)
    lines = sorted(scored, key=lambda line: (line["scale"], line["input_px"] or 0))
    plots = [("Accuracy against latency", "latency_ms", main)] * (len(lines) > 1)
    for key, name in _SWEEPS.items():
        if len({line[key] for line in lines} - {None}) > 1:
            plots += [(f"Accuracy by {name}", key, main), (f"Latency by {name}", key, "latency_ms")]
    charts = []
    for title, x, y in plots:
        shown = [line for line in lines if line[x] is not None]
        axes = (Axis.covering(_AXES[key], [line[key] for line in shown]) for key in (x, y))
        charts.append(chart := Chart(title, *axes))
        for model, colour in colours.items():
            if own := [line for line in shown if line["model"] == model]:
                across, up = ([line[key] for line in own] for key in (x, y))
                if len(own) > 1:
                    chart.line(across, up, Mark("", colour, 1.5))
                chart.points(across, up, colour, model)
    return charts
