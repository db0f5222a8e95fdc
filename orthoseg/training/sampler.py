"""The stream of training crops, drawn from real sets and generated fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from orthoseg.datasets.augment import random_crop, vary_camera
from orthoseg.datasets.crops import apply_strategy
from orthoseg.datasets.crowding import crowded
from orthoseg.datasets.generated.field import generate_field
from orthoseg.datasets.generated.foliage import generate_foliage
from orthoseg.datasets.generated.materials import Materials
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.errors import OrthosegError
from orthoseg.segment.model import Subject
from orthoseg.training.recipe import Generated, Schedule

_CENTRED_SHARE = 0.7
"""How many crops are placed on a label. The rest fall anywhere, and so teach bare ground."""
_FEW_PLANTS = 10
_MOST_TRIES = 1000


@dataclass(frozen=True)
class Pool:
    """Real images to crop from."""

    labels: LabelSet
    weight: float = 1.0
    scale: tuple[float, float] = (0.7, 1.4)
    chances: NDArray[np.float64] | None = None
    """Of drawing each image. Equal if None."""
    crop: str = "baseline"
    crowding: float = 0.0
    """The share of crops into which copies of their own plants are pasted."""

    def _image(self, rng: Generator) -> LabelledImage:
        """Cut by the set's strategy. One whose crop loses every label is left out."""
        for _ in range(_MOST_TRIES):
            image = self.labels.images[rng.choice(len(self.labels.images), p=self.chances)]
            if self.crop == "baseline":
                return image
            alone = replace(self.labels, images=(image,))
            if kept := apply_strategy(alone, self.crop, seed=int(rng.integers(2**31))).images:
                return kept[0]
        raise OrthosegError(f"The crop {self.crop} leaves no label in the images: choose another.")

    def draw(self, rng: Generator, schedule: Schedule) -> LabelledImage:
        image, size_px = self._image(rng), schedule.crop_px
        scale = float(np.exp(rng.uniform(*np.log(self.scale))))
        to_fit = size_px / max(image.width, image.height)
        # PlantSeg's gain comes from enlarging its crop to the network's input.
        if schedule.whole_images or (self.crop != "baseline" and to_fit > 1):
            scale *= to_fit
        elif image.labels:
            # Keep a typical plant within the crop, or it would only ever be seen in pieces.
            typical_px = float(np.median([label.size_px for label in image.labels]))
            scale = min(scale, 0.6 * size_px / max(typical_px, 1))
        around = None
        if image.labels and rng.random() < _CENTRED_SHARE:
            around = image.labels[rng.integers(len(image.labels))]
        square = random_crop(
            rng,
            image,
            size_px,
            scale,
            around,
            round_plants=schedule.round_plants,
            turns=schedule.turns,
            mirror=schedule.mirror,
            stretch=schedule.stretch,
        )
        if self.crowding and rng.random() < self.crowding:
            return crowded(rng, square, int(rng.integers(2, 3 * len(square.labels) + 6)))
        return square


@dataclass(frozen=True)
class Sampler:
    """`sampler[step]` is that step's batch: the same in any process, and after resuming."""

    pools: Sequence[Pool]
    schedule: Schedule
    generated: Generated = field(default_factory=Generated)
    materials: Materials = field(default_factory=Materials)
    subject: Subject = "plants"

    def scene(self, rng: Generator, size_px: int) -> LabelledImage:
        """A generated field, or foliage if the subject is leaves."""
        generate = generate_foliage if self.subject == "leaves" else generate_field
        return generate(rng, size_px, self.materials, self.generated.plant_size_px)

    def __getitem__(self, step: int) -> list[LabelledImage]:
        rng = np.random.default_rng((self.schedule.seed, step))
        count, size_px = self.schedule.batch_size, self.schedule.crop_px
        shares = np.cumsum([*(pool.weight for pool in self.pools), self.generated.weight])
        # Evenly spaced draws give every batch the same mix, which steadies batch normalisation.
        draws = (np.arange(count) + rng.random()) / count * shares[-1]
        batch = []
        for source in np.searchsorted(shares, draws, "right"):
            if source < len(self.pools):
                image = self.pools[source].draw(rng, self.schedule)
            else:
                image = self.scene(rng, size_px)
            pixels = vary_camera(rng, image.pixels(), self.schedule.camera_variation)
            if self.schedule.brightness != (1, 1):
                gain = rng.uniform(*self.schedule.brightness)
                pixels = np.asarray(cv2.convertScaleAbs(pixels, alpha=gain), np.uint8)
            # Only the root: at equal shares a network forgets small plants, which come in crowds.
            weight = (
                (len(image.labels) + _FEW_PLANTS) ** -0.5 if self.schedule.balance_crops else 1.0
            )
            batch.append(replace(image, source=pixels, weight=weight))
        return batch
