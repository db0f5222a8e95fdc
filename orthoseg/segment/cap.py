"""The warning of a model that can report only so many instances in one image."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class CapWarning(UserWarning):
    """A tile filled a model's room for instances, so the count is probably too low."""


def warn_of_cap(model: str, cap: int) -> None:
    # On a worker, Dask's `warn` also warns in the process that started the run.
    warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)
    warn(
        f"{model} can report {cap:,} instances in a tile, and was at or near that limit, so "
        "plants are probably missing. Use --tile-size 512, or a finer --resolution.",
        CapWarning,
        stacklevel=2,
    )


@contextmanager
def cap_warnings() -> Iterator[list[str]]:
    """Gathers each such warning once, from any thread, in place of showing it."""
    gathered: list[str] = []
    show = warnings.showwarning

    def gather(message: Warning | str, category: type[Warning], *where: Any, **named: Any) -> None:
        if category is not CapWarning:
            show(message, category, *where, **named)
        elif str(message) not in gathered:
            gathered.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", CapWarning)
        warnings.showwarning = gather
        yield gathered
