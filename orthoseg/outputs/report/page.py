"""Fill in a page."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment

from orthoseg import __version__
from orthoseg.notices import notes, texts
from orthoseg.outputs.report import numbers
from orthoseg.templating import escaping_templates


def write_page(template: str, path: Path, **values: object) -> None:
    """Write one of templates/ as a file that needs no other."""
    page = _templates().get_template(template).render(values)
    # A file name need not be valid Unicode.
    path.write_text(page, encoding="utf-8", errors="replace")


def page_policy() -> str:
    """A Content-Security-Policy under which a page loads nothing, and runs only our own script."""
    digest = b64encode(sha256(_source("zoom.js").encode()).digest()).decode()
    script = f"script-src 'sha256-{digest}'"
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; {script}"


@cache
def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _templates() -> Environment:
    templates = escaping_templates(
        "orthoseg.outputs.report",
        texts=texts,
        notes=notes,
        number=numbers.number,
        fixed=numbers.fixed,
        percent=numbers.percent,
        counted=numbers.counted,
        long_date=numbers.long_date,
        metres=lambda value: numbers.quantity(value, numbers.LENGTH),
        area=lambda value: numbers.quantity(value, numbers.AREA),
        mass=lambda value: numbers.quantity(value, numbers.MASS),
        mass_span=lambda low, high: numbers.span(low, high, numbers.MASS),
        css_text=lambda text: "".join(f"\\{ord(letter):x} " for letter in text),
    )
    templates.globals.update(version=__version__, policy=page_policy(), source=_source)
    return templates
