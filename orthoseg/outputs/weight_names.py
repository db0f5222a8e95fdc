"""A fresh weight is not handed over as `dry_weight_g`.

The survey's own layers keep that name for any weight, since saved styles and projects go by it.
"""

import re
from typing import TypeVar

import pandas as pd

from orthoseg.inputs.harvest_weights import FRESH
from orthoseg.measure.plots import endings_among
from orthoseg.text import free_name

Frame = TypeVar("Frame", bound=pd.DataFrame)
_UNITS = ("g", "low_g", "high_g", "g_per_m2")


def exported_name(name: str, weight_name: str) -> str:
    """Of one of orthoseg's own columns, where the harvest weighed `weight_name`."""
    return re.sub("^dry_weight_", "fresh_weight_", name) if weight_name == FRESH else name


def as_dry(name: str) -> str:
    return re.sub("^fresh_weight_", "dry_weight_", name)


def with_weight_names(table: Frame, weight_name: str) -> Frame:
    """A user's own column that has one of the new names moves aside."""
    if weight_name != FRESH:
        return table
    endings = [*_UNITS, *(f"g_{ending}" for ending in endings_among(table.columns))]
    ours = table.columns.intersection([f"dry_weight_{ending}" for ending in endings])
    names = {name: exported_name(name, weight_name) for name in ours}
    clashing = [name for name in table if name.casefold() in names.values()]
    return table.rename(columns=names | {n: free_name(n, table.columns, "input") for n in clashing})


def with_trait_names(groups: pd.DataFrame, weight_name: str) -> pd.DataFrame:
    return groups.assign(trait=[exported_name(trait, weight_name) for trait in groups["trait"]])
