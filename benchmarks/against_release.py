"""Whole commands side by side with another checkout's, and counts against the plain network's."""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.repeated import write_repeated
from benchmarks.scoring import EVALUATION, POTATO_FIELD
from benchmarks.speed import measure
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.mosaic.scatter import even_spots
from orthoseg.segment.folder import find_folder, read_settings, write_settings

_HERE = Path(__file__).resolve().parents[1]
_SAMPLE = _HERE / "sample_data" / "trial.tif"
_ORCHARD = EVALUATION / "citrus" / "scene14.tif"
"""About 500 trees in a tile."""
_NATIVE = ("--resolution", "native")
_ROUNDS = 3


def _run(checkout: Path, mosaic: Path, *options: str | Path) -> tuple[float, float, int]:
    """Seconds, gigabytes and the count."""
    with TemporaryDirectory() as survey:
        command = ("-m", "orthoseg", "run", mosaic, "--device", "cpu", "-o", survey, *options)
        seconds, gigabytes = measure(*command, checkout=checkout)
        return seconds, gigabytes, json.loads(Path(survey, "summary.json").read_bytes())["count"]


def _side_by_side(name: str, release: Path, mosaic: Path, *options: str) -> int:
    """Each one's middle run of a few, taken in turn. Gives this checkout's count."""
    rounds = [[_run(each, mosaic, *options) for each in (release, _HERE)] for _ in range(_ROUNDS)]
    before, now = (sorted(runs)[_ROUNDS // 2] for runs in zip(*rounds, strict=True))
    print(
        f"{name}: {now[0]:.1f} s and {now[1]:.2f} GB, against {before[0]:.1f} s and "
        f"{before[1]:.2f} GB: {before[0] / now[0]:.2f} times as fast",
        flush=True,
    )
    return now[2]


def _without_graph(folder: Path) -> Path:
    """The bundled model for torch: in single precision, whole, and at every cell."""
    shutil.copytree(find_folder("plants"), folder)
    write_settings(folder, replace(read_settings(folder), graph_precision=None))
    return folder


def _photos(folder: Path) -> Path:
    """Forty small ones, cut from the potato field."""
    folder.mkdir()
    with open_mosaic(POTATO_FIELD) as mosaic:
        view = mosaic.view()
        for number, spot in enumerate(even_spots(40) * (view.height - 750, view.width - 1000)):
            photo = view.read(*spot.astype(int), 750, 1000).rgb
            Image.fromarray(photo).save(folder / f"{number}.jpg", quality=92)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of the commit to compare with")
    parser.add_argument("--megapixels", type=float, default=100, help="the orchard gets an eighth")
    given = parser.parse_args()
    for checkout in (given.release, _HERE):  # so that neither is timed compiling
        measure("-m", "compileall", "orthoseg", checkout=checkout)
    with TemporaryDirectory() as scratch:
        field = write_repeated(POTATO_FIELD, Path(scratch, "field.vrt"), given.megapixels)
        orchard = write_repeated(_ORCHARD, Path(scratch, "orchard.vrt"), given.megapixels / 8)
        plain = _without_graph(Path(scratch, "plants"))

        def check(count: int, mosaic: Path, *options: str) -> None:
            wanted = _run(_HERE, mosaic, "--model", plain, *options)[2]
            print(f"  {count:,} plants, and {wanted:,} in torch: {count / wanted - 1:+.1%}")

        _side_by_side("Sample, default run", given.release, _SAMPLE)
        check(_side_by_side("Potato field, default run", given.release, POTATO_FIELD), POTATO_FIELD)
        _side_by_side("Potato field, repeated", given.release, field, *_NATIVE)
        _side_by_side("The same, default run", given.release, field)
        check(
            _side_by_side("Orchard, repeated", given.release, orchard, *_NATIVE), orchard, *_NATIVE
        )
        _side_by_side("Photos, default run", given.release, _photos(Path(scratch, "photos")))


if __name__ == "__main__":
    main()
