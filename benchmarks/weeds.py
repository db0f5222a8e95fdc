"""How much of the labelled weeds of `evaluation/potato-field` the spray zones take in."""

import argparse
import tempfile
from pathlib import Path

import geopandas

import orthoseg


def score(survey: Path, field: Path) -> None:
    labels = geopandas.read_file(field / "plants.gpkg")
    weeds = labels[labels["class"] == "weed"]
    print("| Level | Ground sprayed | Labelled weeds in it | Their area |\n|---|---|---|---|")
    for level in ("0.5%", "2%", "3/m2", "1%"):
        found = orthoseg.analyze(survey, weed_level=level).summary["weeds"]
        zones = geopandas.read_file(survey / "survey.gpkg", layer="spray_zones").union_all()
        inside = weeds.centroid.within(zones)
        shares = 1 - found["saved_percent"] / 100, inside.mean()
        shares += (weeds.area[inside].sum() / weeds.area.sum(),)
        print(f"| {level} |", " | ".join(f"{share:.0%}" for share in shares), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", type=Path, help="the data set's folder")
    folder = parser.parse_args().field
    with tempfile.TemporaryDirectory() as work:
        score(orthoseg.run(folder / "mosaic.tif", Path(work) / "survey").folder, folder)
