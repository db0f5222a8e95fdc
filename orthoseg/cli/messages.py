"""Results go to standard output; warnings go with progress and errors to standard error."""

from collections.abc import Iterable

import click


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
