"""Labelled images and mosaics, cut into the tiles or patches of a data set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path, PurePath

from orthoseg.datasets.coco import png_bytes
from orthoseg.datasets.crops import crop
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.datasets.splits import group_of, in_parts, split_by_ground
from orthoseg.errors import OrthosegError
from orthoseg.labels.mosaic_labels import MosaicLabels
from orthoseg.labels.plant_patches import (
    MIN_AREA_PX,
    Plant,
    cut_patches,
    leaves_by_plant,
    plant_of,
)
from orthoseg.labels.read import read_labels
from orthoseg.notices import notify
from orthoseg.units import length_m

_MOSAIC_TILE_PX = 512


@dataclass(frozen=True)
class Cutting:
    """Each way gives training and a set for each of `ground_shares`, or else one set."""

    tile_px: int | None
    patches: str | Path | None
    ground_shares: Sequence[float]
    seed: int

    def of_images(self, found: LabelSet, images: str | Path, by_ground: bool) -> list[LabelSet]:
        if self.patches is not None:
            return [_patched(found, self.patches, images)]
        shares = self.ground_shares if by_ground or len(found.images) == 1 else ()
        return [_tiled(side, self.tile_px) for side in in_parts(found, shares, split_by_ground)]

    def of_mosaic(self, ground: MosaicLabels, resolution: str | float | None) -> list[LabelSet]:
        if self.patches not in (None, "label"):
            raise OrthosegError("On a mosaic, each label is a plant. Give --patches label.")
        is_native = resolution is None or resolution == "native"
        metres = None if is_native else length_m(resolution or 0, "--resolution")
        hold_out, sides = partial(MosaicLabels.hold_out, seed=self.seed), []
        for side in in_parts(ground, self.ground_shares, hold_out):
            if self.patches is None:
                tiles = side.tiles(metres, tile_px=self.tile_px or _MOSAIC_TILE_PX)
                found = LabelSet(ground.classes, tuple(map(_blanked, tiles)))
            else:
                found = _patched(side.cut(metres), "label", ground.mosaic.path)
            # Neighbouring tiles share plants, so a later split must keep a mosaic's together.
            grouped = (replace(image, group=ground.mosaic.path.name) for image in found.images)
            sides.append(replace(found, images=tuple(grouped)))
        return sides


def _blanked(image: LabelledImage) -> LabelledImage:
    """Other tools know nothing of `complete`, and would learn unlabelled plants as background."""
    if image.complete is None or image.complete.all():
        return replace(image, source=png_bytes(image), complete=None)
    blank = replace(image, source=image.pixels() * image.complete[..., None])
    return replace(image, source=png_bytes(blank))


def _tiled(labels: LabelSet, tile_px: int | None) -> LabelSet:
    def tiles(image: LabelledImage, side: int) -> Iterator[LabelledImage]:
        decoded = replace(image, source=image.pixels(), group=group_of(image))
        for y, x in product(range(0, image.height, side), range(0, image.width, side)):
            yield _blanked(
                crop(decoded, (x, y, min(x + side, image.width), min(y + side, image.height)))
            )

    if tile_px is None:
        whole = (one if one.complete is None else _blanked(one) for one in labels.images)
        return replace(labels, images=tuple(whole))
    return replace(labels, images=tuple(t for one in labels.images for t in tiles(one, tile_px)))


def _patched(labels: LabelSet, plants: str | Path, images: str | Path) -> LabelSet:
    find = _plant_finder(labels, plants, images)
    found = [patch for image in labels.images for patch in cut_patches(image, find(image))]
    lost = sum(len(image.labels) for image in labels.images) - sum(len(p.labels) for p in found)
    if not found:
        raise OrthosegError(f"No plant has a patch of {MIN_AREA_PX} px2 or more. Check --patches.")
    if lost:
        text = f"Left out {lost:,} label(s) that are in no patch of {MIN_AREA_PX} px2 or more."
        notify("labels.no_patch", text)
    return replace(labels, images=tuple(_blanked(replace(p, complete=None)) for p in found))


def _plant_finder(
    labels: LabelSet, plants: str | Path, images: str | Path
) -> Callable[[LabelledImage], list[Plant]]:
    def by_attribute(image: LabelledImage) -> list[Plant]:
        groups: dict[object, list[Label]] = {}
        for label in image.labels:
            groups.setdefault(label.attributes.get(str(plants)), []).append(label)
        return [plant_of(leaves) for key, leaves in groups.items() if key is not None]

    if plants == "image":
        return lambda image: [plant_of(image.labels)] if image.labels else []
    if plants == "label":
        return lambda image: [plant_of([label]) for label in image.labels]
    if any(plants in label.attributes for image in labels.images for label in image.labels):
        return by_attribute
    if not Path(plants).exists():
        raise OrthosegError(
            f"--patches is {plants}. Give image, label, an attribute of the labels, or the path "
            "of the plants' own labels."
        )
    whole = {PurePath(one.name).stem: one.labels for one in read_labels(images, plants).images}
    return lambda image: leaves_by_plant(whole.get(PurePath(image.name).stem, ()), image.labels)
