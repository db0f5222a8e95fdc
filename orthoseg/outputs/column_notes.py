"""What a workbook says of each of its columns."""

import re
from collections.abc import Iterator, Sequence

from orthoseg.measure.plots import endings_among
from orthoseg.outputs.weight_names import as_dry
from orthoseg.survey.column_titles import title_and_unit
from orthoseg.survey.columns import COLUMNS
from orthoseg.units import in_pixels

_ANYWHERE = {
    "x": "Its centre, in the mosaic's coordinates",
    "y": "Its centre, in the mosaic's coordinates",
    "longitude": "Its centre, in degrees (WGS 84)",
    "latitude": "Its centre, in degrees (WGS 84)",
    "class": "The kind of plant",
    "site": "The flight's site",
    "date": "The flight's date",
    "photo": "The photo's file",
    "x_px": "Its centre, from the photo's left edge",
    "y_px": "Its centre, from the photo's top edge",
    "at_edge": "Whether the photo's frame may cut it",
}
_INTERVAL = "The mean's 95% interval, by Student's t. Empty with one plot, or only unreliable ones"
_BY_LAYER = {
    "plants": {"added": "Whether a person clicked it. It then has no outline, size or id"},
    "groups": {
        "trait": "The column of the sheet Plots that is averaged",
        "ranked_by": "The trait that rank, plots, mean, low and high are of",
        "unit": "Of mean, low, high and sd",
        "rank": "1 for the highest mean",
        "plots": "The replicates in the mean",
        "mean": "Over the group's plots, with no adjustment for blocks",
        "low": _INTERVAL,
        "high": _INTERVAL,
        "sd": "The standard deviation between the group's plots",
        "left_out": "Plots that are unreliable, not imaged well enough, or have no value",
        "reliable": "False where the group has no plot with a reliable count",
    },
    "spray_zones": {
        "zone_id": "From north to south",
        "area_m2": "To be sprayed",
        "plants": "The outlined weeds in it",
        "rate": "In percent of the full dose",
    },
}
_MEASURED_ELSEWHERE = {"surveys": "Of the whole flight", "photos": "Of the whole photo"}
_LINK = re.compile(r"\[(.*?)\]\(.*?\)")


def column_notes(names: Sequence[str], layer: str) -> Iterator[tuple[str, str, str, str]]:
    """Each column with its title, unit and meaning. A user's own has no title or unit."""
    meanings = _ANYWHERE | _of_layer(layer, endings_among(names)) | _BY_LAYER.get(layer, {})
    for name in names:
        if meaning := meanings.get(as_dry(name), _MEASURED_ELSEWHERE.get(layer)):
            yield name, *title_and_unit(name), meaning
        else:
            yield name, "", "", "From your own plots, field book or edits"


def _of_layer(layer: str, endings: Sequence[str]) -> dict[str, str]:
    meanings = {}
    for column in COLUMNS.get("plots" if layer == "groups" else layer, ()):
        meaning = _LINK.sub(r"\1", column.meaning).replace("`", "")
        for name in (column.name, *(f"{column.name}_{ending}" for ending in endings)):
            meanings[name] = "The mean of its reliable plots" if layer == "groups" else meaning
            meanings[in_pixels(name)] = meanings[name]
    return meanings
