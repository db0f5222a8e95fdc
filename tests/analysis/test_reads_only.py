from orthoseg.analysis.survey import analyze_survey
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.survey.edits import editing
from orthoseg.survey.record import Survey
from tests.surveyed_field import CROP, WEEDS, box, make_survey, write_features


def test_an_analysis_leaves_the_survey_as_it_is_and_says_what_should_change(tmp_path):
    home, _ = make_survey(tmp_path, plots=write_features(tmp_path / "p.gpkg", [box(0, 0, 4, 3)]))
    survey = Survey(home / "survey.gpkg")
    with editing(survey) as edit:
        _, fid = edit.add(box(2, 0.1, 2.2, 0.2))
    before = {path: path.read_bytes() for path in home.iterdir()}
    results = analyze_survey(survey, AnalysisOptions.of(survey.manifest.analysis), None, "field")
    assert {path: path.read_bytes() for path in home.iterdir()} == before
    assert results.count == CROP + WEEDS + 1
    assert results.updates.classes.to_dict() == {fid: "crop"}
    assert [traits.index.tolist() for traits in results.updates.traits["plants"]] == [[fid]]
    assert {n.code for n in results.notices} == {
        "plants.no_class",
        "plants.no_colours",
        "plots.read",
        "weeds.no_mosaic",
    }
