"""`orthoseg dataset`."""

from typing import Any

import click

import orthoseg
from orthoseg.cli.options import command_with, data_option, output_option
from orthoseg.cli.progress import with_bar
from orthoseg.options.labels import DatasetOptions


@command_with("dataset", DatasetOptions, "Convert labels to COCO, and cut or split them.")
@data_option(required=True)
@output_option("DIR", "The folder to write to.", required=True)
def command(**options: Any) -> None:
    """Convert labels to COCO; cut them into tiles or patches; split them."""

    result = with_bar(orthoseg.dataset, **options)
    for file in result.files:
        counts = ", ".join(f"{n:,} {name}" for name, n in file.labels_by_class.items() if n)
        click.echo(
            f"{file.path}: {file.images:,} image{'s' * (file.images != 1)}, {counts or 'no labels'}"
        )
        if counts and len(file.labels_by_class) > 1:
            click.echo(
                f"  Class coverage {file.class_coverage:.0%}; Gini {file.class_gini:.2f} "
                "(0 is equally common classes)"
            )
