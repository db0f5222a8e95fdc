"""The bundled network, with too strict a threshold, is like a model that is timid on a crop."""

import shutil
from dataclasses import replace

import geopandas
import numpy as np
import pytest
import rasterio

import orthoseg
from orthoseg.segment.candidates import CANDIDATE
from orthoseg.segment.folder import find_folder, read_settings, write_settings
from orthoseg.segment.loading import load_model
from orthoseg.survey.candidates import described
from tests.commands.test_cancelling import cancel_at
from tests.tiny import planted

PLANTS = 6 * 16


@pytest.fixture(scope="module")
def timid(tmp_path_factory):
    """A mosaic, a model, and its threshold."""
    folder, rgb = tmp_path_factory.mktemp("timid"), planted(6, 16, 40, 24).pixels()
    place = {"crs": 32632, "transform": rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)}
    size = {"width": rgb.shape[1], "height": len(rgb), "count": 3, "dtype": "uint8"}
    with rasterio.open(folder / "mosaic.tif", "w", **place, **size) as mosaic:
        mosaic.write(rgb.transpose(2, 0, 1))
    scores = [one.score for one in load_model("plants", "cpu").segmenter.segment(rgb[None])[0]]
    model = shutil.copytree(find_folder("plants"), folder / "model")
    threshold = round(float(np.quantile(scores, 0.3)), 3)
    write_settings(model, replace(read_settings(model), score_threshold=threshold))
    return folder / "mosaic.tif", model, threshold


def test_lookalikes_count_and_stay_until_a_higher_min_score(timid, tmp_path):
    mosaic, model, threshold = timid
    result = orthoseg.run(mosaic, tmp_path / "s", model=model, resolution="native", tile_size=512)
    plants = geopandas.read_file(result.folder / "survey.gpkg", layer="plants")
    alike = plants["score"] == threshold
    assert result.summary["count"] == len(plants) == PLANTS and alike.sum() > 10
    assert plants["area_m2"][alike].mean() == pytest.approx(plants["area_m2"].mean(), rel=0.15)
    assert plants["exg"].notna().all()
    for least, count in ((threshold + 1e-5, PLANTS - alike.sum()), (threshold, PLANTS)):
        assert orthoseg.analyze(result.folder, min_score=least).summary["count"] == count


def test_tiles_workers_and_a_resume_give_the_same_lookalikes(timid, tmp_path):
    pytest.importorskip("distributed")
    mosaic, model, threshold = timid

    def lookalikes(name, **options):
        orthoseg.run(mosaic, tmp_path / name, model=model, resolution="native", **options)
        plants = geopandas.read_file(tmp_path / name / "survey.gpkg", layer="plants")
        assert len(plants) == PLANTS
        centres = plants[plants["score"] == threshold].centroid
        return set(zip(centres.x // 0.4, centres.y // 0.4, strict=True))

    whole = lookalikes("whole")
    with pytest.raises(orthoseg.Cancelled):
        lookalikes("resumed", tile_size=512, progress=cancel_at("Finding", 1))
    resumed = lookalikes("resumed", tile_size=512)
    assert resumed == lookalikes("workers", tile_size=512, workers=2)
    # Beside a seam, a score may fall on the threshold's other side. The plant counts either way.
    assert len(whole) > 10 and len(whole ^ resumed) <= 2


def test_a_taught_model_counts_only_what_it_finds(timid, tmp_path):
    mosaic, model, _ = timid
    taught = shutil.copytree(model, tmp_path / "taught")
    write_settings(taught, replace(read_settings(taught), any_resolution=False))
    assert orthoseg.run(mosaic, tmp_path / "s", model=taught).summary["count"] < PLANTS - 10


def test_a_claim_with_no_candidate_borrows_no_colour():
    candidates = np.zeros(2, CANDIDATE)
    candidates["colour"][:, 0] = 0.25, 0.5
    red = described(candidates, np.array([1, -1, 0]))["colour"][:, 0]
    np.testing.assert_array_equal(red, [0.5, np.nan, 0.25])
