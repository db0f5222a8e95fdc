"""`orthoseg run`."""

from typing import Any

import click

import orthoseg
from orthoseg.cli.options import command_with, output_option
from orthoseg.cli.progress import duration, with_bar
from orthoseg.options.surveys import RunOptions
from orthoseg.units import size_text


@command_with("run", RunOptions)
@click.argument("mosaic", metavar="MOSAIC|PHOTOS")
@output_option("DIR", "The survey's folder.  [default: <mosaic name>_survey]")
@click.option("--preview", is_flag=True, help="Only outline a dozen patches, as a quick check.")
def command(mosaic: str, output: str | None, preview: bool, **options: Any) -> None:
    """Find, count and weigh the plants in MOSAIC.

    PHOTOS is a JPEG or PNG photo, or a folder of them.

    A run that was interrupted continues when you give it again.
    """
    from orthoseg.cli.summary import print_summary

    if preview:
        _preview(mosaic, output, options)
        return
    try:
        result = with_bar(orthoseg.run, mosaic, output, **options)
    except KeyboardInterrupt:
        click.echo("Stopped. Give the same command again to continue.", err=True)
        raise SystemExit(130) from None
    print_summary(result)
    if result.summary.get("failed"):
        raise click.ClickException("Some photos could not be read. photos.csv has the reasons.")


def _preview(mosaic: str, output: str | None, options: dict[str, Any]) -> None:
    from orthoseg.commands.preview import preview

    seen = preview(mosaic, output, **options)
    median = f", median width {size_text(seen.median_width_m)}" if seen.median_width_m else ""
    click.echo(f"Resolution {size_text(seen.resolution_m)} ({seen.resolution_reason})")
    patches = f"{seen.patches} patch{'es' * (seen.patches > 1)}"
    click.echo(f"{seen.count:,} {seen.subject} in {patches}{median}")
    click.echo(f"Finding all {seen.subject} would take about {duration(seen.estimated_s)}")
    click.echo(f"Look at {seen.picture}. If some are missed, split or merged, set --plant-size.")
