"""Generated plantings whose missing plants are known."""

import numpy as np

from orthoseg.ground import GroundFrame

GROUND = GroundFrame('LOCAL_CS["field",UNIT["metre",1],AXIS["E",EAST],AXIS["N",NORTH]]', 0, 0)


def turn(xy, degrees):
    angle = np.radians(degrees)
    return xy @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def planting(
    seed, *, rows=20, sites=80, row_m=0.75, step_m=0.25, emergence=0.9, aligned=False, bend_m=0.0
):
    """(N, 2) sown places of rows that run east, and which of them came up."""
    rng = np.random.default_rng(seed)
    row, site = np.divmod(np.arange(rows * sites), sites)
    along = (site + (0 if aligned else rng.random(rows)[row])) * step_m
    across = row * row_m + bend_m * np.sin(np.pi * site / sites)
    xy = np.column_stack([along, across]) + rng.normal(0, 0.08 * step_m, (len(row), 2))
    return xy, rng.random(len(xy)) < emergence
