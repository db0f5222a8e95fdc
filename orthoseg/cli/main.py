"""The `orthoseg` command: finds each subcommand on demand and turns errors into one line."""

import atexit
import gc
import io
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from orthoseg import _COMMANDS, __version__
from orthoseg.cli.messages import printing_notices
from orthoseg.errors import OrthosegError

_OBJECTS_BETWEEN_SWEEPS = 20_000


class _Commands(click.Group):
    def main(self, args: Any = None, *more: Any, **settings: Any) -> Any:
        # Redirected output is in Windows' code page, which lacks most of the world's letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        if args is None and os.name == "nt":
            # click would also expand patterns and variables: field[1].tif to field1.tif.
            args = [str(Path.home()) + a[1:] if a[:2] in ("~/", "~\\") else a for a in sys.argv[1:]]
        return super().main(args, *more, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"orthoseg.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # click suggests only among commands that are already loaded.
        name = args[0]
        if name not in _COMMANDS and not ctx.resilient_parsing:
            if Path(name).suffix:
                ctx.fail(f"Name a command before the file, as in: orthoseg run {name}")
            if likely := get_close_matches(name.lower(), _COMMANDS, 1):
                ctx.fail(f"No such command {name!r}. Did you mean {likely[0]}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with printing_notices():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (OrthosegError, OSError) as error:
            raise click.ClickException(" ".join(str(error).splitlines())) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Find, count and weigh the plants in a drone orthomosaic.

    Start with: orthoseg run mosaic.tif
    """
    # OpenCV would warn of each GeoTIFF tag in a labelled image.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    # Searching the libraries for garbage, as they load and as Python ends, takes half a second.
    gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
    atexit.register(gc.freeze)
