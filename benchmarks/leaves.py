"""Leaf models on photos that they did not learn from, as `orthoseg evaluate` scores them."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

import orthoseg
from benchmarks.scoring import EVALUATION


def score(name: str, model: str | Path, folder: Path) -> str:
    data = [(EVALUATION / name / "images", EVALUATION / name / "val.json")]
    metrics = orthoseg.evaluate(data, folder / name, model=model).metrics
    scores = (f"{key} {metrics[key]:.3f}" for key in ("mask_ap", "mask_ap50", "f1"))
    traits = (f"{trait} {agreed['r2']:.3f}" for trait, agreed in metrics["traits"].items())
    return f"{name}: {', '.join(scores)}\n  R2 of matched leaves: {', '.join(traits)}"


def learn_komatsuna(start: str, minutes: float, folder: Path) -> Path:
    """Nothing is validated on: the last averaged weights are kept."""
    training = {"minutes": minutes, "crop_px": 256, "batch_size": 4, "camera_variation": 0.2}
    recipe = {
        "start_from": start,
        "subject": "leaves",
        "training": training | {"loss_weights": [1.5, 2.0, 0.5, 4.0]},
        "data": [{"labels": str(EVALUATION / "komatsuna" / "train.json"), "scale": [0.8, 1.2]}],
    }
    (folder / "komatsuna.toml").write_text(tomli_w.dumps(recipe), "utf-8")
    return orthoseg.train(folder / "komatsuna.toml", output=folder / "model", overwrite=True).folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="leaves")
    parser.add_argument("--minutes", type=float, help="first train it on komatsuna for so long")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the results")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(exist_ok=True)
        if given.minutes:
            print(score("komatsuna", learn_komatsuna(given.model, given.minutes, folder), folder))
        else:
            for name in ("komatsuna", "poplar-leaves"):
                print(score(name, given.model, folder), flush=True)


if __name__ == "__main__":
    main()
