import re
import shutil

import pytest
import shapely
from click.testing import CliRunner

import orthoseg
from orthoseg.cli.main import main
from orthoseg.errors import OrthosegError
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey import verification
from orthoseg.survey.record import Survey
from tests import sown_field
from tests.sown_field import KINDS, SITES, TRUE, check, correct
from tests.surveyed_field import box, make_survey, write_features
from tests.trial_surveys import visible_text


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    home, _ = make_survey(tmp_path_factory.mktemp("sown"), sown_field.detections(), spacing="10cm")
    verification.draw(Survey(home / "survey.gpkg"), seed=0)
    return home


@pytest.fixture(scope="module")
def finished(drawn):
    survey = Survey(shutil.copytree(drawn, drawn.with_name("finished")) / "survey.gpkg")
    check(survey, verification.read(survey).patches)
    return survey.home


@pytest.fixture
def unchecked(drawn, tmp_path):
    return Survey(shutil.copytree(drawn, tmp_path / "survey") / "survey.gpkg")


@pytest.fixture
def survey(finished, tmp_path):
    return Survey(shutil.copytree(finished, tmp_path / "survey") / "survey.gpkg")


def sql(survey, statement, *values):
    with gpkg.connect(survey.path) as database:
        database.execute(statement, values)


def in_force(survey, boundary=None, **options):
    """What `analyze` stores for these options, without its work."""
    if boundary is not None:
        shapes = survey.features("footprint").set_geometry([boundary])
        survey.put("boundary", shapes, "MultiPolygon")
        options["boundary"] = "boundary.gpkg"
    survey.save(analysis=options)
    return verification.read(survey)


def test_an_unchecked_count_is_called_not_verified(unchecked):
    printed = CliRunner().invoke(main, ["verify", str(unchecked.home)]).output
    for text in (printed, visible_text(unchecked.home / "report.html")):
        assert "not verified" in text and "30 still to check" in text
        assert not re.search(r"\breliable", text)
    assert "layername=sample_patches" in (unchecked.home / "survey.qgs").read_text("utf-8")


def test_the_verified_count_is_the_headline_and_other_figures_follow_it(survey):
    result = orthoseg.analyze(survey.home)
    summary, count = result.summary, result.summary["verified_count"]
    assert result.count < count["low"] < len(TRUE) < count["high"] < 1.2 * len(TRUE)
    assert count["patches"] == 30 and 0 < count["more_patches"]["5%"] < count["more_patches"]["2%"]
    for kind, total in count["by_class"].items():
        assert total["low"] < (kind == KINDS).sum() < total["high"]
    by_class = sum(total["estimate"] for total in count["by_class"].values())
    assert by_class == pytest.approx(count["estimate"])
    assert summary["density_per_m2"] * summary["surveyed_area_m2"] == pytest.approx(by_class)
    assert summary["count_doubts"] == ["sample disagrees"]
    assert summary["rows"]["missing_plants"] is None
    page = visible_text(survey.home / "report.html")
    assert f"Plants {count['estimate']:,.0f} 95%" in page and "count is not verified" not in page


def test_emergence_follows_the_verified_count_on_the_sown_plots(survey, tmp_path):
    plot = box(0, 0, 6, 6)
    sown, true = (shapely.intersects_xy(plot, *xy.T).sum() for xy in (SITES, TRUE))
    plots = write_features(tmp_path / "plots.gpkg", [plot], sown=[sown])
    summary = orthoseg.analyze(survey.home, plots=plots).summary
    assert summary["plots"]["count"] / sown < 0.78
    assert summary["emergence_percent"] == pytest.approx(100 * true / sown, abs=8)


def test_corrections_outside_the_sample_change_nothing(survey):
    before = verification.read(survey).count
    correct(survey, box(0, 0, 4, 6))
    assert verification.read(survey).count == before


def test_a_skipped_patch_holds_the_count_back(survey):
    whole = verification.read(survey).count
    verification.tick(survey, 25, False)
    skipping = verification.read(survey)
    assert skipping.count is None and skipping.skipped == [25] and "25" in skipping.advice
    verification.tick(survey, 25)
    extended = verification.draw(survey, 40)
    check(survey, extended.patches[30:33] + extended.patches[34:])
    assert verification.read(survey).count == whole
    check(survey, extended.patches[33:34])
    assert verification.read(survey).count.patches == 40


def test_the_interval_shows_from_ten_patches_and_narrows(unchecked):
    patches, margins = verification.read(unchecked).patches, []
    for start, end in ((0, 9), (9, 10), (10, 30)):
        check(unchecked, patches[start:end])
        count = verification.read(unchecked).count
        margins.append(count and count.margin_percent)
    assert margins[0] is None and margins[1] > margins[2]


def test_deleted_moved_and_added_patches_do_not_count(survey):
    before = verification.read(survey)
    with gpkg.connect(survey.path) as database:
        elsewhere = shapely.multipolygons([box(3.01, 3.01, 3.5, 3.5)])
        column, (blob,) = gpkg.encode_shapes(database, "sample_patches", [elsewhere])
        gpkg.insert_feature(database, "sample_patches", elsewhere, {"patch": 31, "checked": True})
    sql(survey, f"UPDATE sample_patches SET {column} = ? WHERE patch = 7", blob)
    sql(survey, "DELETE FROM sample_patches WHERE patch = 3")
    spoiled = verification.read(survey)
    assert spoiled.count is None and spoiled.lost == (3, 7)
    assert verification.draw(survey).skipped == [3, 7]
    assert survey.table("sample_patches")["patch"].isna().sum() == 2
    check(survey, [before.patches[2], before.patches[6]])
    assert verification.read(survey).count == before.count


def test_a_deleted_layer_comes_back_with_the_same_patches(survey):
    shapes = [patch.shape for patch in verification.read(survey).patches]
    with gpkg.connect(survey.path) as database:
        gpkg.drop_layer(database, "sample_patches")
    assert verification.read(survey).count is None
    again = verification.draw(survey)
    assert [patch.shape for patch in again.patches] == shapes and not again.checked


def test_a_sample_serves_a_part_of_its_ground_and_classes(survey):
    crop = verification.read(survey).count.by_class["crop"]
    only = in_force(survey, classes=["Crop"]).count
    assert list(only.by_class) == ["crop"] and crop.low < only.estimate < crop.high
    west = in_force(survey, box(0, 0, 5.03, 6)).count
    assert west.patches < 30
    assert west.low < shapely.intersects_xy(box(0, 0, 5.03, 6), *TRUE.T).sum() < west.high


@pytest.mark.parametrize(
    "narrow", [{"boundary": box(2, 0, 8, 6)}, {"classes": ["crop"]}, {"min_score": 0.5}]
)
def test_a_sample_says_nothing_of_what_it_was_not_drawn_for(survey, narrow):
    in_force(survey, **narrow)
    check(survey, verification.draw(survey, 10, anew=True, seed=1).patches)
    assert verification.read(survey).count and survey.has("sample_patches_earlier")
    assert (wider := in_force(survey)).stale and wider.count is None
    assert in_force(survey, **narrow).count
    in_force(survey)
    assert verification.draw(survey).checked == 0


def test_a_boundary_drawn_round_the_bad_patches_voids_the_sample(survey):
    patches = verification.read(survey).patches
    bad = [patch.shape for patch in patches if patch.shape.intersects(box(0, 0, 1.5, 6))]
    dodging = in_force(survey, box(0, 0, 8, 6).difference(shapely.union_all(bad)))
    assert dodging.count is None and "not random" in dodging.stale


@pytest.mark.parametrize("found", [None, 0])
def test_a_small_survey_that_is_all_checked_is_exact(tmp_path, found):
    batch = None if found is None else sown_field.OutlineBatch(SITES[:0, 0].astype(object), [], [])
    home, summary = make_survey(tmp_path, batch)
    assert orthoseg.verify(home).summary["verified_count"] is None
    sql(Survey(home / "survey.gpkg"), "UPDATE sample_patches SET checked = 1")
    count = orthoseg.verify(home).summary["verified_count"]
    assert count["low"] == count["high"] == summary["count"]


@pytest.mark.parametrize("patches", [-1, 0, 3, 10**9])
def test_an_absurd_number_of_patches_is_refused(unchecked, patches):
    with pytest.raises(OrthosegError, match="10 to 5,000 patches"):
        orthoseg.verify(unchecked.home, patches=patches)
