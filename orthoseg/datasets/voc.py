"""Pascal VOC boxes: one XML file an image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from orthoseg.datasets.files import ImageFinder
from orthoseg.datasets.image_headers import image_size
from orthoseg.datasets.named import NamedLabels, number_classes
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.datasets.shapes import box_label, reading_label
from orthoseg.errors import OrthosegError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = ("difficult", "occluded", "truncated")


def read_voc(files: Sequence[Path], finder: ImageFinder) -> LabelSet:
    """Corners are taken as pixel edges, as LabelImg and DeepForest take them."""
    return number_classes(_read_one(path, finder) for path in files)


def _read_one(path: Path, finder: ImageFinder) -> NamedLabels:
    try:
        root = ElementTree.parse(path).getroot()
        stated = [int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height")]
    except (ElementTree.ParseError, ValueError, OverflowError) as error:
        raise OrthosegError(f"{path} is not valid Pascal VOC ({error}): export it again.") from None
    if root.tag != "annotation":
        raise OrthosegError(f"{path} is not a Pascal VOC file: export the labels as COCO.")
    name = (root.findtext("filename") or path.stem).strip()
    found = finder.find(path.stem, path) or finder.require(name, path)
    width, height = stated if all(stated) else image_size(found)
    labels = []
    for number, thing in enumerate(root.iterfind("object"), 1):
        with reading_label(f"{path}, object {number}"):
            corners = [thing.findtext(f"bndbox/{corner}") or "" for corner in _CORNERS]
            if not all(corners):
                raise ValueError("it has no whole bndbox")
            label = box_label([float(corner) for corner in corners], height, width)
            flags = {flag: text.strip() for flag in _FLAGS if (text := thing.findtext(flag))}
            labels.append((thing.findtext("name") or "", replace(label, attributes=flags)))
    return LabelledImage(finder.name_of(found), width, height, found), labels
