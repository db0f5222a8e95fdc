"""Alignment and tracks, on simulated and real second dates, and at scale.

    python -m benchmarks.tracking [potato grid soy trees scale] [--work FOLDER]

With `--work`, mosaics and surveys are kept, and only what has changed is done again.
"""

import argparse
import multiprocessing
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy.spatial import KDTree

import orthoseg
from benchmarks.scoring import EVALUATION, POTATO_FIELD
from orthoseg.commands import batch
from orthoseg.series.ledger import Ledger
from orthoseg.tracking.pairs import pair_plants
from tests.flown_fields import MIDDLE, Day, grid

DRIFT_PX = np.array([16.0, -12.0])
"""20 pixels in all."""
REMOVED = 20


def run_batch(folder: Path, arguments: argparse.Namespace, **options: object) -> dict:
    """The batch's tables. Alignment and tracks are always found anew."""
    out = folder / "out"
    if (out / "batch.json").exists() and not arguments.overwrite:
        ledger = Ledger(out)
        ledger.sites.clear()
        ledger.save()
        shutil.rmtree(out / ".tracks", ignore_errors=True)
    options |= {"overwrite": arguments.overwrite, "model": arguments.model or options.get("model")}
    result = orthoseg.batch(folder / "mosaics", out, **{n: v for n, v in options.items() if v})
    assert not result.failed, result.failed
    return {path.stem: pd.read_csv(path) for path in out.glob("*.csv")}


def mosaics(folder: Path) -> Path | None:
    """The folder to fill, unless that has been done."""
    if (folder / "out").exists():
        return None
    (folder / "mosaics").mkdir(parents=True, exist_ok=True)
    return folder / "mosaics"


def score_deaths(name: str, tables: dict, xy: np.ndarray, radius_m: np.ndarray, dead: list) -> None:
    """The true plants are in the first flight's coordinates."""
    tracks, second = tables["tracks"], tables["surveys"].iloc[1]
    first, later = (day.set_index("track_id") for _, day in tracks.groupby("date"))

    def ids_on(rows: pd.DataFrame) -> pd.Series:
        sizes = np.sqrt(rows["area_m2"].fillna(rows["area_m2"].median()).to_numpy() / np.pi)
        true, row = pair_plants(xy, radius_m, rows[["x", "y"]].to_numpy(), sizes, 0.0)
        return pd.Series(rows.index[row], true).reindex(range(len(xy)))

    then, now = ids_on(first), ids_on(later[later["status"] != "gone"])
    gone = later[later["status"] == "gone"]
    distance, nearest = KDTree(xy[dead]).query(gone[["x", "y"]])
    is_true = distance < 1.5 * radius_m[dead][nearest]
    rest = ~then.index.isin(dead)
    kept = (then == now)[rest]
    print(
        f"{name}: shift {second['shift_east_m']:.3f} m, {second['shift_north_m']:.3f} m, turn "
        f"{second['turn_degrees']:.2f}, error {second['alignment_error_m']:.4f} m by "
        f"{second['aligned_by']}. Deaths found {len(set(nearest[is_true]))} of {len(dead)} (with a "
        f"track: {then[dead].notna().sum()}), false {(~is_true).sum()}. Ids kept {kept.sum()} of "
        f"{rest.sum()} ({kept.mean():.1%}; with a track: {then[rest].notna().sum()}). Called new: "
        f"{(later['status'] == 'new').sum()}."
    )


def fly_again(labels: geopandas.GeoDataFrame, dead: list, path: Path) -> None:
    """Soil from beside a removed plant covers it, and the others are enlarged where they stand."""
    with rasterio.open(POTATO_FIELD) as mosaic:
        rgb, to_map, crs = mosaic.read().transpose(1, 2, 0).copy(), mosaic.transform, mosaic.crs
    shapes = labels.geometry.affine_transform((~to_map).to_shapely())
    numbered = zip(shapes.buffer(3), labels.index + 1, strict=True)
    owner = rasterize(numbered, rgb.shape[:2], dtype="uint16")
    source, steps = rgb.copy(), [(y, x) for x in (120, -120, 170, -170) for y in (0, 90, -90)]
    for index in dead:
        rows, cols = np.nonzero(rasterize([shapes[index].convex_hull.buffer(10)], owner.shape))
        keep = np.isin(owner[rows, cols], (0, index + 1))
        rows, cols = rows[keep], cols[keep]
        places = [((rows + y) % len(owner), (cols + x) % owner.shape[1]) for y, x in steps]
        rgb[rows, cols] = source[min(places, key=lambda at: np.count_nonzero(owner[at]))]
    for index in labels.index[labels["class"] == "potato"].difference(dead):
        centre = shapes[index].centroid
        left, top, right, bottom = np.maximum(0, shapes[index].buffer(40).bounds).astype(int)
        part = np.s_[top:bottom, left:right]
        grow = cv2.getRotationMatrix2D((centre.x - left, centre.y - top), 0, 1.2)
        size = owner[part].shape[::-1]
        mask = cv2.warpAffine((owner[part] == index + 1).astype(np.uint8), grow, size) > 0
        rgb[part][mask] = cv2.warpAffine(source[part], grow, size)[mask]
    light = 255 * 0.85 * (np.arange(256)[:, None] / 255) ** 1.1 * (1.05, 1, 0.92)
    rgb = cv2.LUT(rgb, light.astype(np.uint8)[None])
    middle = to_map @ (rgb.shape[1] / 2, rgb.shape[0] / 2)
    drifted = Affine.translation(0.8, -0.6) @ Affine.rotation(1, middle) @ to_map
    corner = drifted @ (0, 0)
    grid_m = Affine(0.003, 0, corner[0] - 0.05, 0, -0.003, corner[1] + 0.15)
    matrix = np.reshape((~grid_m @ drifted)[:6], (2, 3))
    rgba = cv2.warpAffine(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), matrix, (2280, 5440))
    rgba[..., 3] = 255 * (rgba[..., 3] == 255)
    profile = {"count": 4, "dtype": "uint8", "crs": crs, "transform": grid_m, "tiled": True}
    profile |= {"width": 2280, "height": 5440, "photometric": "rgb", "alpha": "yes"}
    with rasterio.open(path, "w", **profile) as new:
        new.write(rgba.transpose(2, 0, 1))


def potato(folder: Path, arguments: argparse.Namespace) -> None:
    labels = geopandas.read_file(POTATO_FIELD.with_name("plants.gpkg"))
    potatoes = labels[labels["class"] == "potato"]
    dead = np.random.default_rng(arguments.seed).choice(len(potatoes), REMOVED, False).tolist()
    if made := mosaics(folder):
        shutil.copyfile(POTATO_FIELD, made / "potato_2024-05-01.tif")
        fly_again(labels, potatoes.index[dead].tolist(), made / "potato_2024-05-15.tif")
    xy, radius_m = shapely.get_coordinates(potatoes.centroid), np.sqrt(potatoes.area / np.pi)
    score_deaths("potato", run_batch(folder, arguments), xy, radius_m.to_numpy(), dead)


def regular_grid(folder: Path, arguments: argparse.Namespace) -> None:
    """No wobble, one size, and other soil: only its ends tell the grid from itself."""
    first = Day(grid(14, 14), 0.1, (-5, -5, 5, 5))
    dead = np.random.default_rng(arguments.seed).choice(len(first.xy), REMOVED, False).tolist()
    if made := mosaics(folder):
        first.write(made / "grid_2024-05-01.tif")
        later = first.but(xy=np.delete(first.xy, dead, axis=0), radius_m=0.12, soil=1, light=0.85)
        later.but(shift_m=(0.8, -0.6), turn_deg=1, pixel_m=0.024).write(
            made / "grid_2024-05-15.tif"
        )
    tables = run_batch(folder, arguments, model="greenness")
    score_deaths("grid", tables, first.xy + MIDDLE, np.full(len(first.xy), 0.1), dead)


def drifted_copies(paths: list[Path], folder: Path) -> dict[str, np.ndarray]:
    """All but a site's first are moved, each another way. Returns the drifts in metres."""
    made, drifts, sites = mosaics(folder), {}, set()
    for number, path in enumerate(paths):
        site, _, year = path.stem.rpartition("-")
        name = f"{site}_{year}-06-01" if len(year) == 4 else f"soy_{path.stem}"
        step = complex(*DRIFT_PX) * 1j**number * (name.split("_")[0] in sites)
        sites.add(name.split("_")[0])
        with rasterio.open(path) as mosaic:
            drifts[name] = np.array([step.real, step.imag]) * mosaic.res[0]
        if made:
            with rasterio.open(shutil.copyfile(path, made / f"{name}.tif"), "r+") as copy:
                copy.transform = Affine.translation(*drifts[name]) @ copy.transform
    return drifts


def print_drift_errors(name: str, surveys: pd.DataFrame, drifts: dict, pixel_m: float) -> None:
    later = surveys[surveys["aligned_by"] != "reference"]
    true = [drifts[f"{row.site}_{row.date}"] for row in later.itertuples()]
    errors = np.linalg.norm(later[["shift_east_m", "shift_north_m"]] - np.array(true), axis=1)
    print(f"{name}: the drift is off by {np.round(errors / pixel_m, 1).tolist()} px.")


def soy(folder: Path, arguments: argparse.Namespace) -> None:
    drifts = drifted_copies(sorted((EVALUATION / "soy-season").glob("*.tif")), folder)
    tables = run_batch(folder, arguments, plots=EVALUATION / "soy-season" / "plots.geojson")
    print_drift_errors("soy", tables["surveys"], drifts, 0.0267)
    green = tables["plots"].pivot(index="plot_id", columns="date", values="green_cover_percent")
    alive = tables["tracks"].groupby("track_id")["status"].last() != "gone"
    print(f"Nothing died, and {alive.sum()} of {len(alive)} tracks are alive at the end.")
    print(f"Green cover of {len(green.dropna())} plots:\n{green.quantile([0, 0.5, 1]).round()}")


def trees(folder: Path, arguments: argparse.Namespace) -> None:
    """A labelled tree is one with a label within 3 m in each of the three years."""
    paths = sorted((EVALUATION / "street-trees").glob("*.tif"))
    drifts = drifted_copies(paths, folder)
    tables = run_batch(folder, arguments)
    print_drift_errors("trees", tables["surveys"], drifts, 0.6)
    totals = np.zeros(4, int)
    for site, tracks in tables["tracks"].groupby("site"):
        years = [path.with_suffix(".geojson") for path in paths if path.stem.startswith(site)]
        first, *others = (geopandas.read_file(p).to_crs(26911).get_coordinates() for p in years)
        xy = first[np.all([KDTree(o).query(first)[0] < 3 for o in others], axis=0)].to_numpy()
        each = tracks.groupby("track_id")
        places, sizes = each[["x", "y"]].median(), np.sqrt(each["area_m2"].max() / np.pi)
        _, row = pair_plants(xy, np.ones(len(xy)), places.values, sizes.clip(3).values, 0.0)
        alive = tracks["status"].isin(["present", "new"]).groupby(tracks["track_id"]).sum()
        gone = (tracks["status"] == "gone").groupby(tracks["track_id"]).any()
        totals += len(xy), len(row), (alive.iloc[row] == 3).sum(), gone.iloc[row].sum()
    print(
        "trees: {} labelled, {} with a track, {} followed throughout, {} called gone.".format(
            *totals
        )
    )


def _sow_large(plants: int) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    """Their places, and for how many flights each lives."""
    side, rng = round(plants**0.5), np.random.default_rng(0)
    return grid(side, side, (0.4, 0.4), 0.03), rng.uniform(0, 100, side**2), rng


def _survey_large(folder: Path, arguments: argparse.Namespace) -> None:
    """The batch is kept from aligning and tracking, so that the next one has all that to do."""

    sown, lasts, rng = _sow_large(arguments.plants)
    sizes = rng.uniform(0.8, 1.2, len(sown))
    made, half_m = mosaics(folder), len(sown) ** 0.5 * 0.2 + 5
    for number in range(arguments.flights if made else 0):
        alive = lasts >= number
        Day(
            sown[alive],
            sizes[alive] * (0.08 + 0.005 * number),
            (-half_m,) * 2 + (half_m,) * 2,
            rng.uniform(-2, 2, 2),
            rng.uniform(-1, 1),
            rng.uniform(-0.2, 0.2),
            soil=number,
        ).write(made / f"large_2024-06-{1 + 2 * number:02}.tif")
    batch.SiteDrifts.align = batch._Batch._track = lambda *arguments: None
    run_batch(folder, arguments, model="tests.labelled_fields:GreenDiscs", resolution="2cm")


def _track_large(folder: Path, arguments: argparse.Namespace) -> None:

    ledger = Ledger(folder / "out")
    ledger.sites.clear()
    ledger.save()
    started = time.process_time()
    model = arguments.model or "tests.labelled_fields:GreenDiscs"
    result = orthoseg.batch(folder / "mosaics", folder / "out", model=model, resolution="2cm")
    seconds, peak_mb = time.process_time() - started, resource.getrusage(0).ru_maxrss / 1024
    assert set(result.done.values()) == {"unchanged"}
    surveys = pd.read_csv(folder / "out" / "surveys.csv")
    # The count falls further, as plants that touch become one outline.
    died = np.count_nonzero(_sow_large(arguments.plants)[1] < len(surveys) - 1)
    print(
        f"scale: {len(surveys)} flights of {surveys['count'][0]:,} plants in {seconds:.0f} CPU "
        f"seconds and {peak_mb:.0f} MB. Died {died}, gone {surveys['gone_plants'].sum():.0f}, "
        f"new {surveys['new_plants'].sum():.0f}."
    )


def scale(folder: Path, arguments: argparse.Namespace) -> None:
    """The second process aligns, tracks and writes all of the batch's files."""
    for step in (_survey_large, _track_large):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(step, folder, arguments).result()


CASES = {"potato": potato, "grid": regular_grid, "soy": soy, "trees": trees, "scale": scale}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["potato", "grid", "soy", "trees"])
    parser.add_argument("--work", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--overwrite", action="store_true", help="survey again, for new weights")
    parser.add_argument("--seed", type=int, default=0, help="of the plants that are removed")
    parser.add_argument("--plants", type=int, default=100_000)
    parser.add_argument("--flights", type=int, default=10)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in arguments.cases:
            CASES[name]((arguments.work or Path(scratch)) / f"{name}-{arguments.seed}", arguments)


if __name__ == "__main__":
    main()
