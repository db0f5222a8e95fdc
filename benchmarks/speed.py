"""Whole commands side by side at native resolution: orthoseg, and SAHI with Mask R-CNN R50."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import rasterio

from benchmarks.scoring import POTATO_FIELD

# SAHI at its defaults. The weights are random and the threshold leaves no detection, which spares
# it all work on masks and merging: a trained model could only be slower.
_SAHI = """
import sys
import rasterio
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from torchvision.models.detection import maskrcnn_resnet50_fpn

network = maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=2, box_score_thresh=1.0).eval()
model = AutoDetectionModel.from_pretrained(
    "torchvision", model=network, device="cpu", category_mapping={"0": "ground", "1": "plant"}
)
with rasterio.open(sys.argv[1]) as mosaic:
    image = mosaic.read((1, 2, 3)).transpose(1, 2, 0).copy()
get_sliced_prediction(image, model, slice_height=512, slice_width=512, verbose=0)
"""


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak resident gigabytes of one Python command."""
    started, peak = time.monotonic(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"The command failed with status {process.returncode}.")
    return time.monotonic() - started, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaic", type=Path, nargs="?", default=POTATO_FIELD)
    mosaic = parser.parse_args().mosaic
    with rasterio.open(mosaic) as raster:
        megapixels = raster.width * raster.height / 1e6
    with TemporaryDirectory() as folder:
        options = ("--resolution", "native", "--device", "cpu", "-o", Path(folder, "survey"))
        ours = measure("-m", "orthoseg", "run", mosaic, *options)
        summary = json.loads(Path(folder, "survey", "summary.json").read_bytes())
    theirs = measure("-c", _SAHI, mosaic)
    for name, (seconds, gigabytes) in (("orthoseg", ours), ("SAHI, Mask R-CNN R50", theirs)):
        print(f"{name}: {seconds:.1f} s, {megapixels / seconds:.2f} MP/s, {gigabytes:.2f} GB")
    print(f"orthoseg is {theirs[0] / ours[0]:.1f} times as fast.")
    print({key: value for key, value in summary.items() if key.startswith("timings")})


if __name__ == "__main__":
    main()
