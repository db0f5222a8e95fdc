"""The columns of a survey's layers. New layers, exports and the manual's tables follow from these.

A name ends in its unit.
"""

from dataclasses import dataclass
from typing import Literal

from orthoseg.measure.indices import INDICES
from orthoseg.measure.traits import COLOURS

ID_COLUMNS = {"plants": "plant_id", "leaves": "leaf_id", "lesions": "lesion_id"}
"""The layers that a model fills, and a person corrects."""
Source = Literal["model", "person", "traits", "analysis"]


@dataclass(frozen=True)
class Column:
    name: str
    type: type
    meaning: str
    short: str = ""
    """Its name in a shapefile, where `name` has over 10 letters."""
    source: Source = "analysis"
    """Who writes it. `traits` are measured again only when an outline changes."""
    class_prefix: str = ""
    """With several classes it is repeated for each, as `name_class`; in a shapefile, after this."""


def _colour(name: str) -> Column:
    short = name.replace("median", "med").replace("tertile", "t")
    return Column(
        name,
        float,
        "The band's median, mean or [tertile](leaves.md#traits) within the outline, 0 to 255",
        short,
        "traits",
    )


_SHAPE, _BY_PLOT = (
    "A [measure](leaves.md#traits) of the outline's size or shape",
    "Of the plot's plants",
)
_DETECTED = (
    Column("class", str, "From the model, or as you set it", source="model"),
    Column("score", float, "From the model. What you draw has none", source="model"),
    Column("area_m2", float, "Seen from above"),
    Column("length_m", float, "The longest diameter"),
    Column("width_m", float, "The greatest extent at right angles to it"),
)
_TRAITS = (
    Column("box_width_m", float, _SHAPE, "box_w_m", "traits"),
    Column("box_height_m", float, _SHAPE, "box_h_m", "traits"),
    Column("perimeter_m", float, _SHAPE, "perim_m", "traits"),
    Column("roundness", float, _SHAPE, "", "traits"),
    Column("rectangularity", float, _SHAPE, "rectangul", "traits"),
    *map(_colour, COLOURS),
    Column("traits_check", int, "Shows which outlines have changed. Not exported", "", "traits"),
)
_INDEX = "The mean [index](vigour.md#indices) of its pixels, where the mosaic has the bands"
_HEIGHT = "With `--dsm`: percentiles of the pixels' [heights](vigour.md#height-and-volume)"
_COUNTED = Column("counted", bool, "Whether it is in the count")
_PLOT = Column("plot_id", object, "The plot's key, else its number")
_WEIGHT = Column(
    "dry_weight_g",
    float,
    "Estimated from size, by a harvest or a fit",
    "dry_wt_g",
    class_prefix="g_",
)
_LEAVES = (
    Column("leaf_count", int, "Its leaves. Empty where they were not looked for"),
    Column("leaf_area_m2", float, "Its leaves' summed area, seen from above", "leaf_m2"),
    Column("lgci", float, "The [leaf score](leaves.md#lgci), or the mean of its leaves'"),
)
_SEVERITY = (
    Column(
        "lesion_count", int, "The lesions on it, with `--lesions`", "lesions", class_prefix="les_"
    ),
    Column(
        "diseased_percent",
        float,
        "The share of its area under lesions",
        "dis_pct",
        class_prefix="dis_",
    ),
)
_PLANT_ID = Column("plant_id", int, "Stays with the plant, and is never reused")
_LEAF_ID = Column("leaf_id", int, "The leaf's feature id")

COLUMNS: dict[str, tuple[Column, ...]] = {
    "plants": (
        _PLANT_ID,
        *_DETECTED[:2],
        Column(
            "set_aside",
            str,
            "Why the model does not count it. Empty it to count the plant",
            source="model",
        ),
        *_DETECTED[2:],
        _COUNTED,
        Column(
            "excluded_by",
            str,
            "The first [rule](plots-and-yield.md#what-counts) that keeps it out of the count",
            "excluded",
        ),
        _PLOT,
        Column("row_id", int, "Its row, where the plants stand in rows"),
        Column("position", int, "Its site along the row, counting the empty ones"),
        _WEIGHT,
        Column("height_m", float, "Its top above the ground, with `--dsm`"),
        Column(
            "slope_area_m2", float, "Its area along the ground's slope, with `--dsm`", "slope_m2"
        ),
        *_TRAITS,
        *(Column(name, float, _INDEX, source="traits") for name in INDICES),
        Column("vigour_rank", int, "The percentage of its neighbours that it outdoes", "vigour"),
        Column("relative_size", float, "Its area over its neighbours' median", "rel_size"),
        Column("weak", bool, "Whether it is [far behind](vigour.md#weak-plants) them"),
        Column("weak_because", str, "`small`, `pale`, or `small and pale`", "weak_why"),
        *_LEAVES,
        *_SEVERITY,
    ),
    "leaves": (
        *(_LEAF_ID, _PLANT_ID, _PLOT, *_DETECTED[:2]),
        Column("good", bool, "For you to tick: a leaf of ideal colour", source="person"),
        *(*_DETECTED[2:], *_TRAITS, _COUNTED, _LEAVES[2]),
        Column("lgci_rank", int, "1 for the best"),
        *_SEVERITY,
    ),
    "lesions": (Column("lesion_id", int, "Its feature id"), *_DETECTED, _PLANT_ID, _LEAF_ID),
    "plots": (
        _PLOT,
        Column("count", int, _BY_PLOT, class_prefix="n_"),
        Column("density_per_m2", float, _BY_PLOT, "dens_m2", class_prefix="dens_"),
        Column("mean_area_m2", float, _BY_PLOT, "mean_m2", class_prefix="m2_"),
        Column("median_area_m2", float, _BY_PLOT, "median_m2"),
        Column("sd_area_m2", float, _BY_PLOT, "sd_m2"),
        Column("mean_length_m", float, _BY_PLOT, "length_m"),
        Column("mean_width_m", float, _BY_PLOT, "width_m"),
        Column("mean_height_m", float, _BY_PLOT, "height_m"),
        Column("canopy_area_m2", float, "Outlines, cut at the plot's edge", "canopy_m2"),
        Column(
            "cover_percent",
            float,
            "Outlines, cut at the plot's edge",
            "cover_pct",
            class_prefix="cov_",
        ),
        Column("green_cover_percent", float, "Foliage pixels, whatever the outlines", "green_pct"),
        *(Column(name, float, _INDEX) for name in INDICES),
        *(Column(f"height_p{at}_m", float, _HEIGHT, f"h_p{at}_m") for at in (50, 75, 95)),
        Column("canopy_volume_m3", float, "With `--dsm`: between ground and surface", "volume_m3"),
        _WEIGHT,
        Column("dry_weight_low_g", float, "Its 95% interval", "dry_low_g"),
        Column("dry_weight_high_g", float, "Its 95% interval", "dry_high_g"),
        Column("dry_weight_g_per_m2", float, "Of the imaged part", "dry_g_m2"),
        Column("plot_area_m2", float, "The whole plot", "plot_m2"),
        Column("imaged_percent", float, "The part that was surveyed", "imaged_pct"),
        Column("missing_plants", int, "The empty sites in its rows", "missing"),
        Column(
            "emergence_percent",
            float,
            "The share that came up, by `--spacing` or a column `sown`",
            "emerg_pct",
        ),
        Column(
            "survival_percent", float, "The share of planting sites that hold a plant", "surv_pct"
        ),
        Column("count_reliable", bool, "False where the count is in doubt", "reliable"),
        Column(
            "count_doubt",
            str,
            "[Why](statistics.md#when-a-count-is-called-unreliable) the count is unreliable",
            "doubt",
        ),
        *_LEAVES,
        Column("leaves_per_plant", float, "A leaf is in its plant's plot", "leaves_pp"),
        *_SEVERITY,
    ),
}


def columns_from(source: Source, layer: str) -> list[str]:
    return [column.name for column in COLUMNS[layer] if column.source == source]


def derived_among(names: list[str], layer: str) -> list[str]:
    """Those of `names` that an analysis writes to the layer, in the layer's order."""
    return [
        name
        for column in COLUMNS[layer]
        for name in names
        if column.source == "analysis"
        and (name == column.name or (column.class_prefix and name.startswith(f"{column.name}_")))
    ]


def short_name(name: str) -> str:
    """A readable name for a shapefile. It may still be too long, as a person's own column's is."""
    every = [column for columns in COLUMNS.values() for column in columns]
    if own := next((column for column in every if column.name == name), None):
        return own.short or name
    for column in every if len(name) > 10 else ():
        if column.class_prefix and name.startswith(f"{column.name}_"):
            return column.class_prefix + name.removeprefix(f"{column.name}_")
    return name
