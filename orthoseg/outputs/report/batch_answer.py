"""What a batch found, in sentences. A flight is its row in the table of surveys, and its plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from orthoseg.outputs.report.answer import Answer, Finding
from orthoseg.outputs.report.flights import Surveyed, by_plot_and_flight
from orthoseg.outputs.report.numbers import AREA, counted, fixed, long_date, number, quantity
from orthoseg.outputs.report.tables import cut
from orthoseg.outputs.report.tracks import Section

_MOST_FINDINGS = 12


def batch_answer(
    by_site: Mapping[str, Sequence[Surveyed]], tracked: Mapping[str, Section]
) -> Answer:
    """One site's story; or how the sites compare, and then the story of each."""
    stories = [
        Finding(f"site-{at}", f"at {cut(site)}, {_story(flights, tracked.get(site))}")
        for at, (site, flights) in enumerate(by_site.items(), 1)
    ]
    if len(stories) < 2:
        return Answer(stories[0].sentence if stories else "No flight could be surveyed.")
    latest = [flights[-1] for flights in by_site.values()]
    sound = [flight.figures for flight in latest if _is_sound(flight.figures)]
    sound.sort(key=lambda row: row["plants_per_ha"])
    sentence = f"{len(latest):,} sites were surveyed."
    if len(sound) > 1 and sound[0]["plants_per_ha"] < sound[-1]["plants_per_ha"]:
        fewest, most = (
            (cut(row["site"]), number(row["plants_per_ha"])) for row in (sound[0], sound[-1])
        )
        among = "sites" if len(sound) == len(latest) else "sites with a reliable count"
        sentence = (
            f"Of the {len(sound):,} {among}, {most[0]} has the most {latest[0].subject} per "
            f"hectare ({most[1]}) and {fewest[0]} the fewest ({fewest[1]})."
        )
    return Answer(sentence, stories if len(stories) <= _MOST_FINDINGS else ())


def _is_sound(figures: Mapping[str, Any]) -> bool:
    return not figures["count_doubt"] or figures["verified_count"] is not None


def _story(flights: Sequence[Surveyed], tracks: Section | None) -> str:
    """By the surest thing that there is: tracks, then counts, then green cover."""
    dated = [flight for flight in flights if flight.figures["date"]]
    if len(dated) < 2:
        return _one_flight(flights[-1])
    first, last = dated[0].figures, dated[-1].figures
    period = f"between {long_date(first['date'])} and {long_date(last['date'])}"
    followed = [flight.figures for flight in dated if "tracked_plants" in flight.figures]
    if tracks and not any(row["count_doubt"] for row in followed):
        gone, new = (tracks.fates.get(fate, 0) for fate in ("gone", "new"))
        since, until = (long_date(row["date"]) for row in (followed[0], followed[-1]))
        return (
            f"{gone:,} of {counted(sum(tracks.fates.values()), 'plants')} died or were removed "
            f"between {since} and {until}" + f", and {new:,} came up" * (new > 0)
        )
    if _is_sound(first) and _is_sound(last):
        start, end = (number(row["plants_per_ha"]) for row in (first, last))
        return f"the {dated[0].subject} per hectare went from {start} to {end} {period}"
    green: pd.DataFrame = by_plot_and_flight([dated[0], dated[-1]], "green_cover_percent").dropna()
    if len(green):
        start, end = map(fixed, green.mean())
        return f"the plots' green cover went from {start}% to {end}% {period}"
    return f"the counts {period} are too unreliable to compare"


def _one_flight(flight: Surveyed) -> str:
    row = flight.figures
    where = f"on {quantity(row['surveyed_area_m2'], AREA)}"
    if (verified := row["verified_count"]) is not None:
        return f"there are about {counted(round(verified), flight.subject)} {where}"
    clause = f"the count is {counted(row['count'], flight.subject)} {where}"
    return f"{clause}, but it is unreliable" if row["count_doubt"] else clause
