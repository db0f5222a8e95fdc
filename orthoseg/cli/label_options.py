"""The click options of the commands that read labels."""

import click

data_option = click.option(
    "--data",
    nargs=2,
    multiple=True,
    required=True,
    metavar="IMAGES LABELS",
    help="A mosaic with a layer or survey, or a folder of images with COCO, LabelMe, VIA, YOLO, "
    "Pascal VOC or mask labels. May be repeated.",
)
labelled_area_option = click.option(
    "--labelled-area",
    metavar="FILE|all",
    help="Polygons round the ground of a mosaic on which every plant is labelled.",
)
class_column_option = click.option(
    "--class-column",
    metavar="NAME|none",
    help="The layer's column of classes.  [default: one called class, species or the like]",
)
