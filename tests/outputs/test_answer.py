"""The sentence that opens a report, and the sections that follow it."""

from datetime import date

import pandas as pd
import pytest

from orthoseg.outputs.report.batch_answer import batch_answer
from orthoseg.outputs.report.flights import Surveyed
from tests.surveyed_field import CROP, MISSING, make_survey
from tests.trial_surveys import visible_text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"spacing": "50cm"}, f"{len(MISSING)} plants are missing from the rows (96% emergence)."),
        ({"weed_level": "0.1%"}, "weeds cover 0.1% of the ground, with"),
    ],
)
def test_the_answer_is_to_what_was_asked(tmp_path, options, words):
    home, _ = make_survey(tmp_path, classes=["crop"], **options)
    text = visible_text(home / "report.html")
    assert f"{CROP} plants were counted on 48.0 m², and {words}" in text
    assert ("Where to spray" in text) == ("weed_level" in options)


def flight(site, month, per_ha, doubt=None, green=None):
    figures = {"site": site, "date": date(2024, month, 1), "plants_per_ha": per_ha, "count": per_ha}
    figures |= {"count_doubt": doubt, "verified_count": None, "surveyed_area_m2": 1e4}
    return Surveyed(
        figures, plots=green and pd.DataFrame({"plot_id": [1], "green_cover_percent": green})
    )


def test_a_batch_compares_only_counts_that_are_reliable():
    by_site = {
        "North": [flight("North", 5, 400), flight("North", 6, 300)],
        "South": [flight("South", 5, 200)],
        "West": [flight("West", 5, 100, green=20), flight("West", 6, 900, "closed canopy", 85)],
    }
    answer = batch_answer(by_site, {})
    assert answer.sentence == (
        "Of the 2 sites with a reliable count, North has the most plants per hectare (300) and "
        "South the fewest (200)."
    )
    north, _, west = (finding.sentence for finding in answer.further)
    assert "from 400 to 300" in north and "green cover went from 20% to 85%" in west
