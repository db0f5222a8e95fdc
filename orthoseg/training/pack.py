"""A recipe and its data in one small file, for training on a machine that has nothing else."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import cv2
import numpy as np
import torch

from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.errors import OrthosegError
from orthoseg.segment.folder import WEIGHTS, ModelSettings, write_settings
from orthoseg.training.data import for_textures, read_source
from orthoseg.training.recipe import Recipe, Source, read_recipe
from orthoseg.training.start import first_network
from orthoseg.training.weights import half_precision
from orthoseg.validation import check_version

FORMAT_VERSION = 1
LIMIT_BYTES = 40_000_000
_MOST_WEIGHT_BYTES = 15_000_000
_QUALITIES = (92, 80, 65, 50, 40, 30)


def _packed_source(index: int, source: Source) -> Source:
    original = Path(source.labels).resolve()
    labels = f"data/{index}/{Path(source.labels).parent.name or 'set'}/{original.name}"
    return replace(source, labels=labels, images=None)


def _plants_only(image: LabelledImage) -> LabelledImage:
    """With the ground around the labels' boxes in one colour, which takes no room."""
    pixels = image.pixels()
    plain = np.full_like(pixels, 128)
    for label in image.labels:
        x0, y0, x1, y1 = np.add(label.box, (-8, -8, 8, 8)).clip(0).astype(int)
        plain[y0:y1, x0:x1] = pixels[y0:y1, x0:x1]
    return replace(image, source=plain)


def _needed(recipe: Recipe, source: Source) -> LabelSet:
    labels = read_source(recipe, source)
    if source.weight or source.validation or source.hold_out or recipe.subject == "leaves":
        return labels
    whole = {i.name for i in for_textures(labels.images) if source.ground or source.sward}
    images = (image if image.name in whole else _plants_only(image) for image in labels.images)
    return replace(labels, images=tuple(images))


def _as_jpeg(image: LabelledImage, quality: int) -> LabelledImage:
    options = (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_PROGRESSIVE, 1)
    encoded = cv2.imencode(".jpg", image.pixels()[..., ::-1], options)[1].tobytes()
    if isinstance(image.source, Path) and image.source.stat().st_size <= len(encoded):
        return image
    return replace(image, name=Path(image.name).with_suffix(".jpg").name, source=encoded)


def write_pack(recipe_path: Path, pack: Path) -> str:
    """Pack at the best JPEG quality that fits, and say what went in."""
    if pack.suffix.lower() != ".zip":
        raise OrthosegError(f"A pack is a zip file: call it {pack.with_suffix('.zip').name}.")
    recipe = read_recipe(recipe_path)
    sets = [_needed(recipe, source) for source in recipe.data]
    torch.manual_seed(recipe.training.seed)
    network, classes = first_network(recipe)
    weights = half_precision(network)
    with_weights = len(weights) <= _MOST_WEIGHT_BYTES
    for key in ("start_from", "backbone_from"):
        if (start := getattr(recipe, key)) and not with_weights:
            raise OrthosegError(f"The network from {start} is too large to pack: drop {key}.")
    for quality in _QUALITIES:
        with TemporaryDirectory(dir=pack.parent) as name:
            root = Path(name)
            (root / "pack.json").write_text(json.dumps({"format_version": FORMAT_VERSION}), "utf-8")
            (root / "recipe.toml").write_text(recipe.text, "utf-8")
            if with_weights:
                (root / "start").mkdir()
                (root / "start" / WEIGHTS).write_bytes(weights)
                write_settings(root / "start", ModelSettings(classes, network.settings))
            for index, (source, labels) in enumerate(zip(recipe.data, sets, strict=True)):
                small = replace(labels, images=tuple(_as_jpeg(i, quality) for i in labels.images))
                write_coco(small, root / _packed_source(index, source).labels)
            files, zipped = sorted(root.rglob("*.*")), root / "pack"
            with ZipFile(zipped, "w", ZIP_DEFLATED) as archive:
                for file in files:
                    archive.write(file, file.relative_to(root))
            if (size := zipped.stat().st_size) < LIMIT_BYTES:
                # Moved, it would keep the temporary folder's owner-only access on Windows.
                shutil.copyfile(zipped, draft := pack.with_name(f".{pack.name}.draft"))
                draft.replace(pack)
                held = "are in it" if with_weights else "are too large: timm will download them"
                made = f"{pack}: {size / 1e6:.1f} MB at JPEG quality {quality}."
                return f"{made} The starting weights {held}."
    raise OrthosegError(
        f"The data take {size / 1e6:.0f} MB at JPEG quality {quality}, and a pack holds "
        f"{LIMIT_BYTES / 1e6:.0f} MB: leave out a set, or shrink its images."
    )


def unpack(pack: Path, folder: Path) -> tuple[Recipe, Path | None]:
    """The recipe, pointing at the data now in `folder`, and the model to start from if packed."""
    try:
        with ZipFile(pack) as archive:
            version = json.loads(archive.read("pack.json"))["format_version"]
            check_version(version, FORMAT_VERSION, pack)
            archive.extractall(folder)
    except (BadZipFile, KeyError, ValueError) as error:
        raise OrthosegError(f"{pack} is not a pack: make one with train --pack.") from error
    recipe = read_recipe(folder / "recipe.toml")
    data = tuple(_packed_source(index, source) for index, source in enumerate(recipe.data))
    return replace(recipe, data=data), folder / "start" if (folder / "start").exists() else None
