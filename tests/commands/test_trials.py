"""A trial's groups, its workbook and its list of plants, through `analyze` and `batch`."""

import pandas as pd
import pyogrio
import pytest
from openpyxl import load_workbook

import orthoseg
from orthoseg.survey.edits import editing
from orthoseg.survey.record import Survey
from tests.labelled_fields import write_orchard
from tests.surveyed_field import CROP, WEEDS, box, make_survey, point, write_features
from tests.trial_surveys import write_plots


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """A plot on each row and one off the mosaic, a fresh-weight harvest and two clicked plants."""
    folder = tmp_path_factory.mktemp("trial")
    home, _ = make_survey(folder)
    with editing(Survey(home / "survey.gpkg")) as edit:
        for x in (1.75, 2.25):
            edit.add(point(x, 1.5))
    shapes = [box(0, y, 8, y + 1) for y in (*range(6), 20)]
    genotypes = ["=1+1", "007", "=1+1", "007", "1-2", None, "1-2"]
    book = {"plot": range(7), "Genotype": genotypes, "fresh_weight_g": 5}
    pd.DataFrame(book).to_csv(folder / "book.csv", index=False)
    sizes = range(300, 640, 20)
    harvest = {"area_cm2": sizes, "Fresh weight (g)": [size / 2 + size % 3 for size in sizes]}
    pd.DataFrame(harvest).to_csv(folder / "harvest.csv", index=False)
    return orthoseg.analyze(
        home,
        plots=write_features(folder / "plots.gpkg", shapes, plot=range(7)),
        field_book=folder / "book.csv",
        harvest=folder / "harvest.csv",
        weight_column="Fresh weight (g)",
        group_by="genotype",
        classes="crop",
        formats=["xlsx", "csv", "shp"],
    )


def test_groups_come_from_the_field_book(trial):
    groups = pd.read_csv(trial.folder / "groups.csv", dtype={"Genotype": str})
    counts = groups[groups["trait"] == "count"].set_index("Genotype")
    assert counts["mean"].to_dict() == {"'=1+1": 16, "007": 15.5, "1-2": 15}
    assert counts["left_out"].tolist() == [0, 0, 1]
    assert {"mean_area_m2", "green_cover_percent", "vari"} < set(groups["trait"])
    assert trial.summary["groups"]["trait"] == groups["trait"][0] == "fresh_weight_g_per_m2"
    codes = {notice.code for notice in trial.notices}
    assert {"groups.no_group", "groups.left_out", "groups.single"} < codes


def test_plants_csv_has_a_row_for_each_counted_plant(trial):
    plants = pd.read_csv(trial.folder / "plants.csv")
    assert len(plants) == trial.count == CROP + 2 and plants["counted"].all()
    clicked = plants[plants["added"]]
    assert clicked["x"].tolist() == [500_001.75, 500_002.25] and set(clicked["plot_id"]) == {1}
    total_kg = trial.summary["yield_kg"]["by_regression"]["estimate"]
    assert plants["fresh_weight_g"].sum() / 1000 == pytest.approx(total_kg)
    assert len(pd.read_csv(trial.folder / "not_counted.csv")) == WEEDS


def test_a_fresh_weight_is_not_exported_as_dry(trial):
    plots = pd.read_csv(trial.folder / "plots.csv")
    assert plots.filter(like="dry").empty and set(plots["fresh_weight_g_input"]) == {5}
    assert plots["fresh_weight_g"][0] == plots["fresh_weight_g_crop"][0] > 1000
    assert {"fr_wt_g", "fr_low_g"} < set(pyogrio.read_dataframe(trial.folder / "plots.shp"))


def test_the_workbook_holds_the_tables_and_explains_them(trial):
    sheets = pd.read_excel(trial.folder / "results.xlsx", sheet_name=None, dtype=object)
    assert list(sheets)[:4] == ["Summary", "Ranking", "Groups", "Plots"]
    assert len(sheets["Plants"]) == trial.count
    ranking = sheets["Ranking"].set_index("Genotype")
    assert ranking["count"].to_dict() == {"=1+1": 16, "007": 15.5, "1-2": 15}
    assert ranking["mean"].is_monotonic_decreasing
    notes = sheets.pop("Columns").set_index(["sheet", "column"])
    assert notes["unit"]["Plots", "fresh_weight_g_per_m2"] == "g per m²"
    assert set(notes.index[notes["title"].isna()].get_level_values("column")) == {
        "plot",
        "Genotype",
        "fresh_weight_g_input",
    }


def test_a_batch_compares_groups_on_each_date(tmp_path):
    write_orchard(tmp_path / "may.tif", 6, 10)
    plots = write_plots(tmp_path / "plots.gpkg", Variety=["007", "007"])
    rows = {"mosaic": "may.tif", "site": "north", "date": ["2024-05-01"]}
    pd.DataFrame(rows).to_csv(tmp_path / "flights.csv", index=False)
    options = {"model": "tests.labelled_fields:GreenDiscs", "plots": plots, "formats": "xlsx"}
    result = orthoseg.batch(
        tmp_path / "flights.csv", tmp_path / "out", group_by="variety", **options
    )
    assert not result.failed
    header, first, *_ = load_workbook(tmp_path / "out" / "results.xlsx")["Ranking"].values
    row = dict(zip(header, first, strict=True))
    assert (row["site"], row["Variety"], row["plots"], row["count"]) == ("north", "007", 2, 12)
    assert "north,2024-05-01,007,count" in (tmp_path / "out" / "groups.csv").read_text("utf-8")

    with pytest.raises(orthoseg.OrthosegError, match="no column genotype"):
        orthoseg.run(tmp_path / "may.tif", tmp_path / "other", group_by="genotype", **options)


def test_a_batch_keeps_a_surveys_own_survival_apart_from_the_tracks(tmp_path):
    write_orchard(tmp_path / "may.tif", 6, 10)
    plots = write_plots(tmp_path / "plots.gpkg", sown=[16, 24], standing_percent=[1, 2])
    rows = {"mosaic": "may.tif", "site": "north", "date": ["2024-05-01"]}
    pd.DataFrame(rows).to_csv(tmp_path / "flights.csv", index=False)
    options = {"model": "tests.labelled_fields:GreenDiscs", "plots": plots}
    assert not orthoseg.batch(
        tmp_path / "flights.csv", tmp_path / "out", planted=True, **options
    ).failed
    table = pd.read_csv(tmp_path / "out" / "plots.csv")
    assert table["standing_percent"].tolist() == [75, 50]
    assert table["standing_percent_input"].tolist() == [1, 2]
    assert "survival_percent" not in table
