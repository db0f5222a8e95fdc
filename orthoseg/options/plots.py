"""The options of `plots`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from orthoseg.options.definition import File, OverwriteOption, Size, Text, option

Corner = Annotated[Literal["nw", "ne", "se", "sw"], BeforeValidator(lambda at: str(at).lower())]


class PlotGridOptions(OverwriteOption):
    rows: int = option("The number of plots from north to south.", default=...)
    columns: int = option("The number of plots from west to east.", default=...)
    crs: Text = option("The corners' CRS, if they have none: EPSG:32632, say, or a mosaic.", "CRS")
    start: Corner = option("The corner of the first plot.", default="nw")
    first: int = option("The first plot's number.", default=1)
    serpentine: bool = option("Number every other row backwards.", default=False)
    along_columns: bool = option("Number down the columns, not along the rows.", default=False)
    buffer: Size = option(
        "Trim each plot: 20cm all round, or 50cmx10cm off its east-west and north-south ends."
    )
    field_book: File = option("A table to join by plot number.")
    plot_key: str | None = option(
        "The field book's column of plot numbers.", "COLUMN", needs=("field_book",)
    )
