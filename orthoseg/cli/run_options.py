"""The click options that say how plants are found."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


# No option has a click default: one that is not given must yield to --config.
plant_size_option = click.option(
    "--plant-size",
    metavar="SIZE",
    help="A typical plant's width, such as 30cm, 4m or 200px; with --model leaves, a leaf's. "
    "Sets the resolution to suit it.",
)
reading_options = together(
    click.option(
        "--resolution",
        metavar="SIZE",
        help="The ground size of the pixels that the model sees: auto, native, or such as 1cm.  "
        "[default: the model's own choice]",
    ),
    click.option(
        "--tile-size", type=int, metavar="512|1024", help="In the model's pixels.  [default: 1024]"
    ),
    click.option(
        "--halo",
        type=int,
        metavar="PX",
        help="Context shown to the model around each tile.  [default: 32; 64 for a plug-in]",
    ),
    click.option(
        "--bands",
        metavar="R,G,B",
        help="The red, green and blue bands, such as 3,2,1, where the file does not say.",
    ),
    click.option(
        "--crs",
        metavar="CRS",
        help="The mosaic's CRS, such as EPSG:32633, where the file lacks it or is wrong.",
    ),
    click.option(
        "--device", metavar="auto|cpu|cuda", help="[default: auto, a GPU where there is one]"
    ),
)
model_options = together(
    plant_size_option,
    click.option(
        "--model",
        metavar="MODEL",
        help="A bundled model (plants, leaves, greenness), a model folder, a YOLO checkpoint or a "
        "module:Factory plug-in.  [default: plants]",
    ),
    click.option(
        "--config",
        metavar="FILE",
        help="Options from a TOML file, or a preset: breeding-trial, orchard, stand-count, "
        "wild-survey. The command line wins.",
    ),
    reading_options,
)
"""The options that decide what the model sees."""

run_options = together(
    model_options,
    click.option(
        "--leaves",
        is_flag=True,
        default=None,
        help="Also outline each plant's leaves, with their traits and LGCI.",
    ),
    click.option(
        "--leaf-model", metavar="MODEL", help="The model for --leaves.  [default: leaves]"
    ),
    click.option(
        "--lesions", metavar="MODEL", help="Your model of lesions, for the severity of disease."
    ),
    click.option(
        "--pixel-size",
        metavar="SIZE",
        help="The true width of a photo's pixel, such as 0.2mm.  [default: sizes are in pixels]",
    ),
    click.option(
        "--good-leaves",
        metavar="FILE",
        help="For photos: a leaves.csv whose column good marks the leaves of ideal colour.",
    ),
    click.option(
        "--workers",
        type=int,
        metavar="N",
        help="Use N local Dask workers: one for each GPU, or for each few cores.",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Use a running Dask cluster, whose workers see the mosaic at the same path.",
    ),
    click.option(
        "--overwrite",
        is_flag=True,
        default=None,
        help="Replace a finished survey, with any edits made to it.",
    ),
)
"""All keywords of `orthoseg.run` but the analysis options. Each is None if not given."""
