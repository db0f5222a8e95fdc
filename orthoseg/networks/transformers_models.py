"""What the networks from transformers share: how they load, and how they say that they cannot."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from safetensors import SafetensorError

from orthoseg.errors import OrthosegError


@contextmanager
def loading(network: str, extra: str, checkpoint: str) -> Iterator[None]:
    """Around the import and the building of a model. `extra` is the one that installs it."""
    try:
        from transformers.utils import logging

        # It remarks at length on the layers that new classes replace.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield
    except ImportError:
        raise OrthosegError(
            f'{network} needs transformers: run pip install ".[{extra}]" in orthoseg\'s folder.'
        ) from None
    except (OSError, ValueError, SafetensorError) as error:
        raise OrthosegError(
            f"{network} cannot be loaded from {checkpoint} "
            f"({str(error).splitlines()[0][:120]}). Go online once, or give a folder that holds "
            "config.json and model.safetensors."
        ) from error


def pretrained_model(kind: Any, checkpoint: str, config: Any = None) -> Any:
    """From safetensors only, since a recipe must not load a pickle. Misfit layers start afresh."""
    return kind.from_pretrained(
        checkpoint,
        config=config,
        dtype="float32",
        use_safetensors=True,
        ignore_mismatched_sizes=True,
    )


def config_text(model: Any) -> str:
    """Its whole shape on one line, for a model folder."""
    return json.dumps(json.loads(model.config.to_json_string(use_diff=False)))
