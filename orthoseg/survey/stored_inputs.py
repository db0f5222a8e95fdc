"""A survey keeps a copy of each input, so that an analysis needs none of the user's files."""

from collections.abc import Collection
from dataclasses import replace

from orthoseg.errors import OrthosegError
from orthoseg.inputs.lgci_scale import scale_record
from orthoseg.inputs.survey_inputs import LAYERS, TABLES, Inputs
from orthoseg.inputs.tables import Table
from orthoseg.inputs.total_rows import without_totals
from orthoseg.notices import notify
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.survey.earlier_guesses import settle_guesses
from orthoseg.survey.manifest import TableRecord
from orthoseg.survey.record import Survey
from orthoseg.text import some


def store_inputs(survey: Survey, inputs: Inputs) -> AnalysisOptions:
    """Copy new files into the survey and take out those that are no longer in force.

    Returns the options, less any input whose layer a person has deleted.
    """
    options, earlier = inputs.options, survey.manifest
    sources = dict(earlier.tables)
    for name, features in inputs.layers.items():
        survey.put(name, features, "MultiPolygon")
    for name, table in inputs.tables.items():
        survey.put(name, table.cells)
        lines = tuple(table.cells.index.tolist())
        sources[name] = TableRecord(table.name, table.semicolons, lines, table.sheets, table.totals)
    for name in (*LAYERS, *TABLES):
        if getattr(options, name) is None:
            survey.put(name, None)
        elif not is_still_there(survey, name):
            options = options.changed(**{name: None})
    survey.save(tables=sources)
    if not earlier.columns_checked:
        options = _check_earlier_inputs(survey, options, [*inputs.layers, *inputs.tables])
    scale = scale_record(inputs.lgci_scale) if inputs.lgci_scale else earlier.lgci_scale
    survey.save(
        analysis=options.stored(),
        columns_checked=True,
        fit=(inputs.fit or earlier.fit) if options.fit else None,
        lgci_scale=scale if options.lgci_scale else None,
        logo=(inputs.logo or earlier.logo) if options.logo else None,
        hedged_plots=() if "plots" in inputs.layers else earlier.hedged_plots,
    )
    return options


def _check_earlier_inputs(
    survey: Survey, options: AnalysisOptions, new: Collection[str]
) -> AnalysisOptions:
    """Tables that 0.1.0 stored may hold totals, and columns that it guessed."""
    tables, sources = {}, dict(survey.manifest.tables)
    for name in (name for name in TABLES if getattr(options, name) and name not in new):
        tables[name] = stored_table(survey, name)
        try:
            tables[name] = without_totals(tables[name])
        except OrthosegError as error:
            notify("inputs.guess_kept", f"This survey keeps all its rows. Check them: {error}")
        if totals := tables[name].totals:
            sources[name] = replace(sources[name], totals=totals)
            rows = some(map(tables[name].row, totals))
            text = f"{tables[name].name}: totals that were read as data are now left out: {rows}."
            notify("inputs.read_anew", text)
    for name in (name for name in ("plots", "quadrats") if getattr(options, name)):
        own = survey.table(name).drop(columns=survey.derived_columns(name), errors="ignore")
        tables[name] = Table.from_frame(f"Layer {name}", own)
    survey.save(tables=sources)
    return settle_guesses(options, tables, new, survey.crs)


def is_still_there(survey: Survey, layer: str) -> bool:
    if not (is_there := survey.has(layer)):
        text = f"Layer {layer} was deleted from the survey, and is no longer used."
        notify(f"{layer}.deleted", text)
    return is_there


def stored_table(survey: Survey, name: str) -> Table:
    """A table as it is in the survey now, with the row numbers of the file that it came from."""
    source, frame = survey.manifest.tables[name], survey.table(name)
    lines = dict(enumerate(source.lines, 1))
    cells = Table.from_frame(name, frame).cells
    # Rows that a person added follow the file's last one.
    last = max([1, *source.lines, *source.totals])
    numbers = [lines.get(fid, last + fid - len(lines)) for fid in frame.index]
    cells = cells.set_axis(numbers)
    cells = cells[~cells.index.isin(source.totals)]
    return Table(source.name, cells, source.semicolons, source.sheets, source.totals)
