"""`python -m orthoseg.training PACK FOLDER`: training with only torch, timm, OpenCV and numpy."""

import argparse
from pathlib import Path

from orthoseg.errors import OrthosegError
from orthoseg.training.fit import Progress
from orthoseg.training.from_recipe import train_recipe


def main() -> None:
    parser = argparse.ArgumentParser("python -m orthoseg.training", description=__doc__)
    parser.add_argument("recipe", type=Path, help="a recipe, or a pack from train --pack")
    parser.add_argument("output", type=Path, help="the model folder")
    parser.add_argument("--minutes", type=float, help="pause after this long")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    given = parser.parse_args()
    shown = -1

    def show(progress: Progress) -> None:
        nonlocal shown
        if int(100 * progress.done) > shown:
            shown = int(100 * progress.done)
            print(f"{shown:3}% {progress.activity}", flush=True)

    try:
        trained = train_recipe(
            given.recipe, given.output, minutes=given.minutes, device=given.device, on_progress=show
        )
    except (OrthosegError, OSError) as error:
        parser.exit(1, f"Error: {error}\n")
    print(*trained.notes, sep="\n")


if __name__ == "__main__":
    main()
