"""How each layer of a survey looks and is edited in QGIS."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from orthoseg import palette
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.survey.geopackage import quoted
from orthoseg.templating import NOT_XML, escaping_templates


@dataclass(frozen=True)
class Look:
    """One symbol. `width_mm` is a line's width or a marker's size; `fill` is an opacity."""

    colour: str
    width_mm: float
    fill: float = 0.0
    dashed: bool = False
    cased: bool = False
    ring: bool = False
    """A marker that leaves the ground in it to be seen."""


@dataclass(frozen=True)
class Rule:
    """A legend entry, for the features that a QGIS expression selects."""

    look: Look
    label: str = ""
    filter: str = "ELSE"


@dataclass(frozen=True)
class Style:
    """A vector layer's symbols, label expression and editing form."""

    shape: str
    rules: Sequence[Rule]
    label: str = ""
    classes: Sequence[str] = ()
    without_form: bool = False
    tick: str = ""
    """A column that is shown as a check box."""
    label_scale: float = 0
    """Labels show only on maps of 1 to this, or closer. With 0, on all."""


# Top to bottom in the project: title, whether it is shown at first, and its plain symbol.
LAYERS = {
    "added_points": ("Added points: click missed plants", True, Look(palette.ADDED, 2.6)),
    "checked_areas": (
        "Checked areas: draw round what you checked",
        True,
        Look(palette.CHECKED, 0.5, fill=0.12, cased=True),
    ),
    "sample_patches": (
        "Sample patches: correct each, then tick checked",
        True,
        Look(palette.SAMPLE, 0.6, cased=True),
    ),
    "suggested_patches": ("Patches worth checking", True, Look(palette.PATCH, 0.7, dashed=True)),
    "quadrats": ("Quadrats", False, Look(palette.QUADRAT, 0.45)),
    "plots": ("Plots", True, Look(palette.PLOT, 0.4, cased=True)),
    "missing_plants": ("Missing plants", True, Look(palette.GAP, 2.2, ring=True)),
    "deleted_sites": ("Deleted from missing plants", False, Look(palette.NOT_COUNTED, 1.6)),
    "gaps": ("Gaps in rows", False, Look(palette.GAP, 0.9)),
    "weak_plants": ("Weak plants", True, Look(palette.WEAK, 2.8, ring=True)),
    "spray_zones": ("Spray zones", False, Look(palette.SPRAY, 0.4, fill=0.25)),
    "lesions": ("Lesions", True, Look(palette.GAP, 0.2, fill=0.3)),
    "leaves": ("Leaves by LGCI", True, Look(palette.PLOT, 0.15)),
    "plants": ("Plants", True, Look(palette.CLASSES[0], 0.26)),
    "rows": ("Rows", False, Look(palette.ROW, 0.3)),
    "hotspots": ("Hotspots", False, Look(palette.HOT, 0.0, fill=0.55)),
    "boundary": ("Boundary", True, Look(palette.PLOT, 0.6, dashed=True, cased=True)),
    "footprint": ("Surveyed ground", False, Look("#707070", 0.3, dashed=True)),
}
WORKING_LAYERS = ("checked_areas", "sample_patches", "suggested_patches")
"""They are for the operator, and are left off a printed map."""


def style_for(
    layer: str, shape: str, columns: Collection[str], classes: Sequence[str], label: str = ""
) -> Style:
    """The style of one of `LAYERS`. `classes` come most frequent first; `label` is a column."""
    plain = Rule(LAYERS[layer][2])
    offered = classes if "class" in columns else ()
    # With one class there is nothing to ask, so that a click is all it takes to add a plant.
    without_form = len(offered) < 2
    if layer == "plants":
        return Style(shape, _plant_rules(columns, offered), "", offered, without_form)
    if layer == "added_points":
        return Style(shape, _point_rules(plain.look, offered), "", offered, without_form)
    if layer == "lesions":
        return Style(shape, [plain], "", offered, without_form)
    if layer == "leaves" and "lgci" in columns:
        return Style(shape, _leaf_rules(plain.look), without_form=True)
    if layer == "checked_areas":
        return Style(shape, [plain], without_form=True)
    if layer == "sample_patches" and {"patch", "checked"} <= set(columns):
        stray = Rule(Look(palette.NOT_COUNTED, 0.3, dashed=True), "not drawn", '"patch" IS NULL')
        done = Look(palette.CHECKED, 0.3, fill=0.12)
        rules = [Rule(done, "checked", '"checked" AND "patch" IS NOT NULL'), stray]
        return Style(shape, [*rules, Rule(plain.look, "to check")], '"patch"', tick="checked")
    if layer == "missing_plants" and {"row_id", "position"} <= set(columns):
        return Style(shape, [plain], """'R' || "row_id" || '-' || "position\"""", without_form=True)
    if layer == "hotspots":
        cold = Rule(replace(plain.look, colour=palette.COLD), "sparse")
        return Style(shape, [Rule(plain.look, "dense", "kind = 'hot'"), cold])
    return Style(shape, [plain], label=quoted(label) if label else "")


def _plant_rules(columns: Collection[str], classes: Sequence[str]) -> list[Rule]:
    # A plant that was just drawn has no flag yet, and should not look rejected.
    counted = 'coalesce("counted", true)' if "counted" in columns else "true"
    rules = [
        Rule(Look(colour, 0.26, fill=0.08), name, f'{counted} AND "class" = {_literal(name)}')
        for name, colour in palette.class_colours(classes).items()
    ]
    if "counted" in columns:
        look = Look(palette.NOT_COUNTED, 0.2, dashed=True)
        rest = f"NOT {counted}"
        if "excluded_by" in columns:
            is_other = f"""coalesce("excluded_by", '') = {_literal(OTHER_PLANT)}"""
            other = Look(palette.OTHER_PLANT, 0.2, dashed=True)
            rules.append(Rule(other, OTHER_PLANT, f"{rest} AND {is_other}"))
            rest += f" AND NOT ({is_other})"
        rules.append(Rule(look, "not counted", rest))
    return [*rules, Rule(Look(palette.PLOT, 0.26), "other")]


def _leaf_rules(plain: Look) -> list[Rule]:
    """In fixed steps, so that a colour means the same score in every survey."""
    rules = []
    for step, colour in reversed(list(enumerate(palette.DENSITY))):
        low, high = step / len(palette.DENSITY), (step + 1) / len(palette.DENSITY)
        chosen = f'"lgci" >= {low:g}' + f' AND "lgci" < {high:g}' * (high < 1)
        rules.append(Rule(Look(colour, 0.2, fill=0.6), f"{low:.1f} to {high:.1f}", chosen))
    return [*rules, Rule(plain, "no score")]


def _point_rules(plain: Look, classes: Sequence[str]) -> list[Rule]:
    if len(classes) < 2:
        return [Rule(plain)]
    rules = [
        Rule(Look(colour, plain.width_mm), name, f'"class" = {_literal(name)}')
        for name, colour in palette.class_colours(classes).items()
    ]
    return [*rules, Rule(plain, "other")]


def _literal(text: str) -> str:
    """Text as a QGIS expression writes it."""
    escaped = text.replace("\\", "\\\\").replace("'", "''")
    # XML turns a line break in an attribute into a space.
    return "'" + escaped.replace("\n", "\\n").replace("\t", "\\t") + "'"


def _unevaluated(text: str) -> str:
    """A layout runs what follows `[%` and replaces `$CURRENT_DATE`, unless a space parts them."""
    return re.sub(r"(\[(?=%)|\$(?=CURRENT_DATE))", "\\1\N{ZERO WIDTH SPACE}", text)


def _rgba(colour: str, opacity: float = 1.0) -> str:
    return ",".join(str(part) for part in (*palette.rgb(colour), round(255 * opacity)))


_TEMPLATES = escaping_templates(
    "orthoseg.outputs.qgis",
    rgba=_rgba,
    literal=_literal,
    unevaluated=_unevaluated,
)


def render(template: str, **values: object) -> str:
    """One of the QGIS documents in templates/, filled in."""
    return NOT_XML.sub("\ufffd", _TEMPLATES.get_template(template).render(values))
