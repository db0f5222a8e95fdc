"""What a survey found, in sentences for the person who paid for it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from orthoseg.analysis.results import Results
from orthoseg.measure import doubts
from orthoseg.outputs.report.groups import Trait
from orthoseg.outputs.report.numbers import AREA, MASS, counted, fixed, number, percent, quantity
from orthoseg.outputs.report.tables import cut, has_values, mostly_unreliable, unreliable_counts

_DOUBTS = {
    doubts.CLOSED: "the plants have grown together and cannot be told apart",
    doubts.MISSED: "most of the foliage was not recognised as plants",
    doubts.DISAGREES: "checks on sample patches gave a very different number",
}


@dataclass(frozen=True)
class Finding:
    """A clause, and the id of the section that shows it."""

    section: str
    clause: str

    @property
    def sentence(self) -> str:
        return f"{self.clause[:1].upper()}{self.clause[1:]}."


@dataclass(frozen=True)
class Answer:
    sentence: str
    further: Sequence[Finding] = ()


def why_in_doubt(reasons: Collection[str]) -> str:
    """The gravest of `measure.doubts.REASONS`, as a clause; empty without any."""
    plain = (clause for reason, clause in _DOUBTS.items() if reason in reasons)
    return next(plain, "many of the plants were hard to recognise") if reasons else ""


def count_clause(count: int, subject: str, where: str, *, in_doubt: bool) -> str:
    if not count:
        return f"No {subject} were found {where}"
    verb = "was" if count == 1 else "were"
    if in_doubt:
        return f"{counted(count, subject)} {verb} found {where}, but that count is unreliable"
    return f"{counted(count, subject)} {verb} counted {where}"


def topics(results: Results) -> list[str]:
    """The ids of the sections that may follow the main map. What the user asked for comes first."""
    order = list(_FINDERS)
    if results.options.weed_level is not None:
        order.insert(1, order.pop(order.index("weeds")))
    return order


def answer(results: Results) -> Answer:
    """The count and the foremost finding in one sentence, and then the other findings."""
    found = [Finding(t, clause) for t in topics(results) if (clause := _FINDERS[t](results))]
    count = _count(results)
    if found and found[0].section == "groups":  # A trial asks which is best, not how many.
        return Answer(f"{found[0].clause}.", [Finding("plants", count), *found[1:]])
    if not found:
        return Answer(f"{count}.")
    joint = "; " if results.doubts and not results.verified else ", and "
    return Answer(f"{count}{joint}{found[0].clause}.", found[1:])


def _count(results: Results) -> str:
    where = f"on {quantity(results.surveyed_area_m2, AREA)}"
    true = results.verified or (results.count_check and results.count_check.corrected_count)
    if true:
        return f"There are about {counted(round(true.estimate), results.subject)} {where}"
    return count_clause(results.count, results.subject, where, in_doubt=bool(results.doubts))


def _groups(results: Results) -> str:
    if not (groups := results.groups):
        return ""
    ranked = groups.ranked(groups.leading).dropna(subset="rank")
    if len(ranked) < 2:
        return ""
    first, *tied = ranked[ranked["rank"] == 1].itertuples()
    trait = Trait.named(groups.leading, results.weight_name)
    by = f"of {len(ranked):,} by {trait.words} ({trait.with_unit(first.mean)})"
    # A name such as 5 would be taken for a figure.
    name = cut(first.group)
    name = name if name[:1].isalpha() else f"{cut(groups.by).capitalize()} {name}"
    if tied:
        return f"{name} and {counted(len(tied), 'others')} share the highest place {by}"
    lead = f"{name} ranks highest {by}"
    if first.low > ranked["high"][1:].max(skipna=False):
        return lead
    return f"{lead}, though its lead may be chance"


def _lesions(results: Results) -> str:
    seen = [each for each in results.severity if each.count]
    if not seen:
        return ""
    diseased = percent(seen[-1].by_class["diseased_percent"].iloc[0])
    return f"lesions cover {diseased} of the {seen[-1].hosts}"


def _weight(results: Results) -> str:
    if not (weight := results.dry_weight) or results.doubts or not results.count:
        return ""
    total = weight.by_regression_kg or weight.by_mean_weight_kg
    return f"the total {results.weight_name} is about {quantity(total.estimate, MASS)}"


def _leaves(results: Results) -> str:
    if results.subject != "plants" or not results.leaves or results.leaves.table.empty:
        return ""
    return f"the plants show {counted(len(results.leaves.table), 'leaves')} to the camera"


def _plots(results: Results) -> str:
    if (plots := results.plots) is None:
        return ""
    in_doubt = unreliable_counts(plots)
    by_cover = mostly_unreliable(plots) and has_values(plots, "green_cover_percent")
    # A plot that is cut by the edge of the photo would pass for the thinnest.
    whole = plots["imaged_percent"] >= 95
    values = plots["green_cover_percent"][whole] if by_cover else plots["count"][whole & ~in_doubt]
    if (values := values.dropna()).empty:
        return ""
    low, high = fixed(values.min()), fixed(values.max())
    spread = low if low == high else f"{low} to {high}"
    if by_cover:
        return f"green leaves cover {spread}% of a plot's ground"
    return f"a plot holds {spread} {results.subject}"


def _missing(results: Results) -> str:
    if not (stand := results.stand):
        return ""
    where = "the rows" if results.plots is None else "the plots"
    if stand.missing_plants is None:
        empty = len(stand.missing)
        looks = "looks" if empty == 1 else "look"
        return f"{counted(empty, 'places')} in {where} {looks} empty" if empty else ""
    missing = stand.missing_plants
    clause = f"{counted(missing, 'plants')} {'is' if missing == 1 else 'are'} missing from {where}"
    clause = clause if missing else f"no plant is missing from {where}"
    rate = results.stand_rate
    return f"{clause} ({percent(rate.estimate, 0)} {rate.word})" if rate else clause


def _weeds(results: Results) -> str:
    if not (weeds := results.weeds):
        return ""
    clause = f"weeds cover {percent(weeds.cover_percent)} of the ground"
    if results.options.weed_level is None:
        return clause
    if not weeds.treat_m2:
        return f"{clause}, nowhere over the level for spraying"
    return f"{clause}, with {quantity(weeds.treat_m2, AREA)} to spray"


def _vigour(results: Results) -> str:
    if results.doubts:
        return ""
    plants, clauses = results.plants, []
    # A wild population has plants of all sizes, so its small ones are no news.
    if (weak := len(results.weak_plants)) and (results.stand or results.plots is not None):
        clauses.append(f"{counted(weak, 'plants')} {'is' if weak == 1 else 'are'} weak")
    if has_values(kept := plants.filter(["ndvi"])[plants["counted"]], "ndvi"):
        clauses.append(f"a typical plant has an NDVI of {number(kept['ndvi'].median(), 2)}")
    return ", while ".join(clauses)


def _density(results: Results) -> str:
    if not (pattern := results.pattern) or results.doubts:
        return ""
    return {
        "clustered": "the plants grow in patches",
        "random": "the plants are scattered at random",
        "regular": "the plants are evenly spaced",
    }.get(pattern.verdict, "")


_FINDERS: dict[str, Callable[[Results], str]] = {
    "groups": _groups,
    "lesions": _lesions,
    "weight": _weight,
    "leaves": _leaves,
    "plots": _plots,
    "missing": _missing,
    "weeds": _weeds,
    "vigour": _vigour,
    "density": _density,
}
