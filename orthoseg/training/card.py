"""A model's card: what it is, what it learned from, and how well it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orthoseg.networks.settings import TransformerSettings, YoloSettings
from orthoseg.segment.folder import ModelSettings
from orthoseg.training.recipe import Recipe


@dataclass(frozen=True)
class Provenance:
    """`data` has one sentence for each source, with its credit."""

    start: str
    data: Sequence[str]
    recipe: str
    """TOML."""


def starting_point(recipe: Recipe) -> str:
    """The weights that a recipe's training begins with, in a few words."""
    if recipe.start_from:
        return f"`{Path(recipe.start_from).name}`"
    if recipe.backbone_from:
        return f"the backbone and any AFPN of `{Path(recipe.backbone_from).name}`"
    if not recipe.pretrained:
        return "random weights"
    if isinstance(recipe.network, TransformerSettings):
        return f"the weights of `{recipe.network.checkpoint}`"
    if isinstance(recipe.network, YoloSettings):
        return "Ultralytics' COCO weights"
    return "timm's ImageNet weights"


def card(
    settings: ModelSettings,
    provenance: Provenance,
    verdict: str,
    effort: str,
    graph: str,
) -> str:
    """Markdown. `effort` tells of the training's length, and `graph` of the export."""
    scale = (
        f"{100 * settings.resolution_m:.3g} cm a pixel"
        if settings.resolution_m
        else f"{settings.subject} about {settings.plant_size_px:.0f} px wide"
    )
    sources = "\n".join(f"- {line}" for line in provenance.data)
    return f"""# Model card

{settings.network.title}, for {scale}. {settings.note}

Classes: {", ".join(settings.classes)}.

## Data

{sources}

## Training

Started from {provenance.start}. {effort}

## Scores

{verdict}

The score threshold is {settings.score_threshold}.
The same held-out ground chose the weights and the threshold, so F1 leans optimistic. {graph}

## Recipe

```toml
{provenance.recipe.strip()}
```
"""
