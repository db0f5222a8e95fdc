"""How often the 95% interval of a group's mean holds the truth, in generated trials."""

import numpy as np
import pandas as pd

from orthoseg.measure.groups import group_means

GROUPS = 4000
TRAITS = {
    "Normal, with the same spread in all groups": lambda rng, mean: rng.normal(mean, 10),
    "Normal, with a spread that grows with the mean": lambda rng, mean: rng.normal(mean, mean / 5),
    "Skewed, as weights are": lambda rng, mean: rng.gamma(8, mean / 8),
    "Counts of 16 sown": lambda rng, mean: rng.binomial(16, mean / 100) * 100 / 16,
}


def coverage(trait: str, replicates: int, groups: int = GROUPS) -> float:
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.uniform(20, 95, groups)).rename(str)
    plots = truth.repeat(replicates)
    values = pd.Series(TRAITS[trait](rng, plots.to_numpy()))
    table = group_means(values, pd.Series(plots.index), values.notna())
    return float(truth[table.index].between(table["low"], table["high"]).mean())


if __name__ == "__main__":
    print("| Trait | 2 plots | 3 | 4 | 8 |\n|---|---|---|---|---|")
    for name in TRAITS:
        print(f"| {name} |", " | ".join(f"{coverage(name, n):.1%}" for n in (2, 3, 4, 8)), "|")
