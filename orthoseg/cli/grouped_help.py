"""`--help` in groups."""

import click

# Options that no group names are listed last, under "Analysis".
_GROUPS = {
    "Common options": (
        "output", "plant_size", "plots", "harvest", "boundary",
        "model", "preview", "config", "overwrite", "help",
    ),
    "Leaves, lesions and photos": (
        "leaves", "leaf_model", "lesions", "pixel_size",
        "lgci_weights", "lgci_scale", "good_leaves", "min_leaf_size",
    ),
    "Reading the mosaic": ("resolution", "tile_size", "halo", "bands", "crs"),
    "Where it runs": ("device", "workers", "scheduler"),
}  # fmt: skip


class GroupedCommand(click.Command):
    """A command whose `--help` puts first the few options that most people need."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            p.name: record
            for p in self.get_params(ctx)
            if isinstance(p, click.Option) and (record := p.get_help_record(ctx))
        }
        groups = {
            title: [records.pop(name) for name in names if name in records]
            for title, names in _GROUPS.items()
        }
        for title, rows in (groups | {"Analysis": list(records.values())}).items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
