"""The options of `run`, `batch` and `analyze`, and where their earlier values come from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from orthoseg.errors import OrthosegError
from orthoseg.notices import collecting
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.options.definition import COMMON, Options, OverwriteOption, Repeated, option
from orthoseg.options.detection import DetectionOptions
from orthoseg.options.settings_file import read_settings_file


class RunOptions(OverwriteOption, AnalysisOptions, DetectionOptions):
    @classmethod
    def gather(cls, keywords: Mapping[str, Any]) -> Self:
        """The keywords, over the settings file that their `config` names."""
        return cls.of(keywords, read_settings_file(keywords.get("config"), cls))


class RefineOptions(Options):
    undo: bool = option("Go back to before the last refinement.", "", False)


class AnalyzeOptions(AnalysisOptions):
    forget: Repeated[str] = option(
        "Remove an option given earlier, or all of them.", "OPTION", (), section=COMMON
    )
    mosaic: str | Path | None = option(
        "Where the mosaic or photos now are.", "PATH", section=COMMON
    )

    @classmethod
    def over(cls, stored: Mapping[str, Any], keywords: Mapping[str, Any]) -> Self:
        """The keywords, over the options that a survey has `stored` and that still apply."""
        given = cls.by_field(keywords, "analyze")
        kept = dict(stored)
        for key in cls.of({"forget": given.get("forget")}).forget:
            if key != "all" and cls.field(key) is None:
                listed = ", ".join(map(cls.typed, stored)) or "none"
                raise OrthosegError(
                    f"--forget {key} names no option. Those in force are: {listed}."
                )
            kept = {} if key == "all" else {n: v for n, v in kept.items() if n != cls.field(key)}
        for name, facts in cls.definitions().items():
            file = given.get(facts.describes)
            if file and str(Path(file).absolute()) != kept.get(facts.describes):
                kept.pop(name, None)
        with collecting():  # What went with a forgotten file is no news.
            return cls.of(given, kept)
