"""Whole commands side by side at native resolution: orthoseg, and SAHI with two networks."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import rasterio

from benchmarks.repeated import write_repeated
from benchmarks.scoring import POTATO_FIELD

_RIVALS = {"mask_rcnn": "SAHI with Mask R-CNN R50", "yolo": "SAHI with YOLO26n-seg"}


def measure(*arguments: str | Path, checkout: Path | None = None) -> tuple[float, float]:
    """Seconds and peak resident gigabytes of one Python command, run in `checkout` if given."""
    started, peak = time.monotonic(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, cwd=checkout)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"The command failed with status {process.returncode}.")
    return time.monotonic() - started, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", nargs="*", metavar="RIVAL", help=", ".join(_RIVALS))
    parser.add_argument("--mosaic", type=Path, default=POTATO_FIELD)
    parser.add_argument("--megapixels", type=float, help="repeat the mosaic to this size")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        mosaic, survey = given.mosaic, Path(folder, "survey")
        if given.megapixels:
            mosaic = write_repeated(mosaic, Path(folder, "repeated.vrt"), given.megapixels)
        with rasterio.open(mosaic) as raster:
            megapixels = raster.width * raster.height / 1e6

        def timed(name: str, *arguments: str | Path) -> float:
            seconds, gigabytes = measure(*arguments)
            print(f"{name}: {seconds:.1f} s, {megapixels / seconds:.2f} MP/s, {gigabytes:.2f} GB")
            return seconds

        options = ("--resolution", "native", "--device", "cpu", "-o", survey)
        ours = timed("orthoseg", "-m", "orthoseg", "run", mosaic, *options)
        print("  seconds:", json.loads((survey / "summary.json").read_bytes())["timings_s"])
        for rival in given.rivals or _RIVALS:
            theirs = timed(_RIVALS[rival], "-m", "benchmarks.sahi_rivals", rival, mosaic)
            print(f"  orthoseg is {theirs / ours:.1f} times as fast.", flush=True)


if __name__ == "__main__":
    main()
