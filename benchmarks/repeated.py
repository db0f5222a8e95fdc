"""A mosaic of any size, made of copies of a small one."""

import math
import shutil
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import rasterio


def write_repeated(source: Path, path: Path, megapixels: float) -> Path:
    """A nearly square VRT at `path` that repeats the 8-bit RGB `source`, and cuts the last row.

    Each column gets a file of its own beside it. GDAL would decode a shared one only once.
    """
    with rasterio.open(source) as mosaic:
        (height, width), crs, transform = mosaic.shape, mosaic.crs, mosaic.transform
    all_width = width * max(1, round(math.sqrt(megapixels * 1e6) / width))
    all_height = round(megapixels * 1e6 / all_width)
    files = {left: f"{path.stem}_{left}{source.suffix}" for left in range(0, all_width, width)}
    for name in files.values():
        shutil.copyfile(source, path.with_name(name))
    root = Element("VRTDataset", rasterXSize=str(all_width), rasterYSize=str(all_height))
    SubElement(root, "SRS").text = crs.to_wkt()
    SubElement(root, "GeoTransform").text = ", ".join(map(repr, transform.to_gdal()))
    for number, colour in enumerate(("Red", "Green", "Blue"), 1):
        band = SubElement(root, "VRTRasterBand", dataType="Byte", band=str(number))
        SubElement(band, "ColorInterp").text = colour
        for top, left in product(range(0, all_height, height), files):
            size = {"xSize": str(width), "ySize": str(min(height, all_height - top))}
            copy = SubElement(band, "SimpleSource")
            SubElement(copy, "SourceFilename", relativeToVRT="1").text = files[left]
            SubElement(copy, "SourceBand").text = str(number)
            SubElement(copy, "SrcRect", size, xOff="0", yOff="0")
            SubElement(copy, "DstRect", size, xOff=str(left), yOff=str(top))
    ElementTree(root).write(path, encoding="utf-8")
    return path
