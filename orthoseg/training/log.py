"""The record of a training run: losses and held-out scores, as a table and a plot."""

import csv
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

Row = dict[str, float]
LOG, PLOT = "log.csv", "log.png"


def write_log(folder: Path, rows: Sequence[Row]) -> None:
    """The plot is left out on a machine with no matplotlib."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with (folder / LOG).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({key: round(value, 4) for key, value in row.items()} for row in rows)
    if not rows or not find_spec("matplotlib"):
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    losses, scores = figure.subplots(1, 2, sharex=True)
    for key in (key for key in columns if key not in ("step", "seconds")):
        steps, values = zip(*((row["step"], row[key]) for row in rows if key in row), strict=True)
        if key == "f1":
            scores.plot(steps, values, "o-")
        else:
            losses.plot(steps, values, label=key)
    losses.set(title="Training losses", xlabel="step", yscale="log")
    losses.legend()
    scores.set(title="F1 on held-out ground", xlabel="step", ylim=(0, 1))
    figure.savefig(folder / PLOT, dpi=90)
