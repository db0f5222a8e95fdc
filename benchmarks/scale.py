"""The whole command on gigapixels and on a million plants: time, its stages, and peak memory."""

import argparse
import json
import math
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import rasterio
from numpy.typing import NDArray

from benchmarks.repeated import write_repeated
from benchmarks.scoring import POTATO_FIELD
from benchmarks.speed import measure
from orthoseg import Instance
from orthoseg.cores import map_ahead
from orthoseg.detect.worker import model_threads
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.mosaic.tiles import TileGrid
from orthoseg.segment.boxes import LEAST_VOTE
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.loading import load_model

# Plants of about 12 px, in rows. Neither step divides a tile, so that seams cut many of them.
_STEP_PX, _ROW_PX = 18, 25
_BED_PX = 1800
_TIMED_PASSES = 30


class Blobs:
    """A plug-in that costs next to nothing: each patch of pure green is a plant."""

    classes = ("plant",)

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        return [self._blobs(image) for image in images]

    def _blobs(self, image: NDArray[np.uint8]) -> list[Instance]:
        green = cv2.inRange(image, (0, 150, 0), (100, 255, 100))
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(green)
        return [
            Instance(numbers[y : y + height, x : x + width] == number, y, x)
            for number, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1)
        ]


@dataclass(frozen=True)
class _Run:
    seconds: float
    grid: TileGrid
    count: int

    @property
    def seconds_per_px(self) -> float:
        return self.seconds / (self.grid.height * self.grid.width)


def _survey(title: str, mosaic: Path, *options: str) -> _Run:
    """Run the command, and print what it took."""
    with rasterio.open(mosaic) as raster:
        height, width = raster.shape
    megapixels = height * width / 1e6
    folder = mosaic.with_suffix("")
    fixed = ("--resolution", "native", "--device", "cpu", "-o", folder)
    seconds, gigabytes = measure("-m", "orthoseg", "run", mosaic, *fixed, *options)
    summary = json.loads((folder / "summary.json").read_bytes())
    print(
        f"{title}: {megapixels:,.0f} MP, {summary['count']:,} plants, {seconds:.1f} s, "
        f"{1e3 * seconds / megapixels:.1f} ms per MP, {gigabytes:.2f} GB"
    )
    timings = summary["timings_s"]
    in_turn = {stage: timings.pop(stage) for stage in ("preparing", "tiles", "analysis")}
    groups = {
        "one after another": {"starting": seconds - sum(in_turn.values())} | in_turn,
        "within those, side by side": timings,
        "no tile in the network": {"": seconds - timings["network"]},
    }
    for group, stages in groups.items():
        shares = (f"{stage} {spent / seconds:.1%}".strip() for stage, spent in stages.items())
        print(f"  {group}: {', '.join(shares)}", flush=True)
    settings = summary["settings"]
    grid = TileGrid(height, width, settings["tile_size_px"], settings["halo_px"])
    return _Run(seconds, grid, summary["count"])


def _against_bare_pass(run: _Run, model: str) -> None:
    """The network alone, on as many tiles at once as in a run, with nothing read or written."""
    loaded = load_model(model, "cpu")
    if not isinstance(segmenter := loaded.segmenter, LeafInstSegmenter):
        return
    side_px = run.grid.tile_px + 2 * run.grid.halo_px
    with open_mosaic(POTATO_FIELD) as mosaic:
        images = mosaic.view().read(0, 0, side_px, side_px).rgb[None]
    segmenter.maps(images, LEAST_VOTE)
    tiles, threads = [images] * _TIMED_PASSES, model_threads(loaded)
    started = time.perf_counter()
    for _ in map_ahead(lambda tile: segmenter.maps(tile, LEAST_VOTE), tiles, threads):
        pass
    pace = (time.perf_counter() - started) / (_TIMED_PASSES * side_px**2)
    with_halo_s = pace * sum(math.prod(tile.window.shape) for tile in run.grid)
    print(
        f"  bare forward pass: {1e-6 / pace:.2f} MP/s. The whole takes "
        f"{run.seconds_per_px / pace:.2f} times as long as a pass over the mosaic, and "
        f"{1 - with_halo_s / run.seconds:.1%} of it is not the pass over tiles and halos",
        flush=True,
    )


def pixels(folder: Path, megapixels: list[float], model: str) -> None:
    paces = []
    for size in megapixels:
        mosaic = write_repeated(POTATO_FIELD, folder / f"potato_{size:.0f}.vrt", size)
        run = _survey("potato-field", mosaic, "--model", model)
        _against_bare_pass(run, model)
        paces.append(run.seconds_per_px)
    if len(paces) > 1:
        print(f"The times per pixel differ by {max(paces) / min(paces) - 1:.1%}.")


def plants(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    bed = np.full((_BED_PX, _BED_PX, 3), (120, 95, 70), np.uint8)
    places = np.mgrid[_STEP_PX // 2 : _BED_PX : _STEP_PX, _ROW_PX // 2 : _BED_PX : _ROW_PX]
    sown = [place for place in places.reshape(2, -1).T if random.random() < 0.95]
    for place in sown:
        centre, axes = (
            (place + random.integers(-1, 2, 2)).tolist(),
            random.integers(4, 7, 2).tolist(),
        )
        cv2.ellipse(bed, centre, axes, random.uniform(0, 180), 0, 360, (50, 170, 40), -1)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.01, 0, 5e5, 0, -0.01, 5e6)}
    size = {"width": _BED_PX, "height": _BED_PX, "count": 3, "dtype": "uint8"}
    with rasterio.open(folder / "bed.tif", "w", tiled=True, **place, **size) as out:
        out.write(bed.transpose(2, 0, 1))
    beds = math.ceil(math.sqrt(count / len(sown))) ** 2
    mosaic = write_repeated(folder / "bed.tif", folder / "beds.vrt", beds * _BED_PX**2 / 1e6)
    run = _survey("drawn plants", mosaic, "--model", "benchmarks.scale:Blobs", "--format", "csv")
    print(f"{run.count:,} found of {beds * len(sown):,} drawn.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("pixels", "plants"), help="default: both")
    parser.add_argument("--megapixels", type=float, nargs="+", default=[460, 4600])
    parser.add_argument("--model", default="plants", help="for the pixels")
    parser.add_argument("--plants", type=int, default=1_000_000, help="at least this many")
    asked = parser.parse_args()
    with TemporaryDirectory() as folder:
        if asked.part != "plants":
            pixels(Path(folder), asked.megapixels, asked.model)
        if asked.part != "pixels":
            plants(Path(folder), asked.plants)


if __name__ == "__main__":
    main()
