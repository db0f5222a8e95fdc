"""What a workbook says of each of its columns."""

import re

from orthoseg.outputs.weight_names import as_dry
from orthoseg.survey.column_titles import described, title_and_unit

_ANYWHERE = {
    "x": "Its centre, in the mosaic's coordinates",
    "y": "Its centre, in the mosaic's coordinates",
    "longitude": "Its centre, in degrees (WGS 84)",
    "latitude": "Its centre, in degrees (WGS 84)",
    "class": "The kind of plant",
    "site": "The flight's site",
    "date": "The flight's date",
    "photo": "The photo's file",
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


def column_note(name: str, layer: str) -> tuple[str, str, str]:
    """Its title, unit and meaning. A user's own column has no title or unit but its name."""
    if meaning := _BY_LAYER.get(layer, {}).get(name):
        return *title_and_unit(name), meaning
    if column := described(as_dry(name), "plots" if layer == "groups" else layer):
        meaning = _LINK.sub(r"\1", column.meaning).replace("`", "")
        return *title_and_unit(name), "The mean of its plots" if layer == "groups" else meaning
    if meaning := _ANYWHERE.get(name) or _MEASURED_ELSEWHERE.get(layer):
        return *title_and_unit(name), meaning
    return "", "", "From your own plots, field book or edits"
