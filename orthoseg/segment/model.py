"""A segmenter together with what a survey needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from orthoseg.segment.protocol import Segmenter

Subject = Literal["plants", "leaves"]


@dataclass(frozen=True)
class Model:
    """What `--model` resolves to."""

    segmenter: Segmenter
    name: str
    fingerprint: str
    """Changes whenever the weights or settings do."""
    backend: str = "plug-in"
    """For people to read."""
    is_plug_in: bool = True
    """Nothing is then known of its stride, of the context that it needs, or of its scale."""
    is_thread_safe: bool = False
    subject: Subject = "plants"
    """What it outlines. For leaves, `plant_size_px` is a leaf's width."""
    plant_size_px: float = 40.0
    """The typical plant width that suits the network; `--plant-size` scales to it."""
    resolution_m: float | None = None
    """The ground resolution that the model was taught at: a run's default."""
    any_resolution: bool = False
    """A general model, for which a run may look for the best resolution."""
    score_threshold: float | None = None
    """Applied by the segmenter itself."""
    batch_size: int = 1
    note: str = ""
    """A sentence for the summary and the report, such as that weeds are counted too."""
    trained_ground_wkt: str | None = None
    """The ground that the model learned from, in longitude and latitude (EPSG:4326)."""
    source: str = ""
    """The bundled name or the folder of one of orthoseg's own networks."""
    keeps_candidates: bool = False
    """Whether each tile also gives its candidates, as a survey's plants need."""
    rest: Callable[[], None] | None = None
    """Frees the segmenter's working memory. It can still be used afterwards."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(map(str, self.segmenter.classes))
