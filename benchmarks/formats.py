"""The same real scene in every form of file, surveyed as shipped: count and area against RGBA."""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from rasterio.windows import Window

import orthoseg
from benchmarks.forms import CHANGED_PIXELS, SAME_PIXELS, Form, Scene
from benchmarks.scoring import EVALUATION, POTATO_FIELD

_SCENES = {
    "potato-field": (POTATO_FIELD, Window(512, 2048, 1536, 1792)),
    "lettuce-trial": (EVALUATION / "lettuce-trial" / "mosaic.tif", None),
}
_TOLERANCE = 0.02


def totals(scene: Scene, form: Form) -> tuple[int, float, float]:
    """The count, the canopy's area and the surveyed area."""
    with TemporaryDirectory() as folder:
        summary = orthoseg.run(form(scene, Path(folder, "a.tif")), Path(folder, "survey")).summary
    return summary["count"], summary["canopy_area_m2"], summary["surveyed_area_m2"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", choices=_SCENES, action="append")
    parser.add_argument("--only", default="", help="a pattern that the forms' names must hold")
    parser.add_argument("--uncut", action="store_true", help="all 16 MP of potato-field")
    asked = parser.parse_args()
    every = SAME_PIXELS | CHANGED_PIXELS
    forms = {title: form for title, form in every.items() if re.search(asked.only, title)}
    for name in asked.scene or _SCENES:
        path, cut = _SCENES[name]
        scene = Scene.read(path, None if asked.uncut else cut)
        plain = totals(scene, Scene.with_alpha)
        print(f"{name}: {plain[0]} plants, {plain[1]:.3f} m2 of canopy on {plain[2]:.2f} m2")
        print(f"  {'':<24}{'count':>8}{'canopy':>8}{'ground':>8}")
        within = 0
        for title, form in forms.items():
            changes = [new / old - 1 for new, old in zip(totals(scene, form), plain, strict=True)]
            is_within = max(map(abs, changes)) <= _TOLERANCE
            within += is_within
            cells = "".join(f"{change:>+8.1%}" for change in changes)
            print(f"  {title:<24}{cells}{'' if is_within else '  over'}", flush=True)
        print(f"  {within} of {len(forms)} forms are within {_TOLERANCE:.0%}")


if __name__ == "__main__":
    main()
