"""What a refinement did and expects, in words."""

from orthoseg.refining.refinement import Changed, Refinement

_MOST_UNSEEN_SHARE, _FEWEST_UNSEEN = 0.2, 5
_ENOUGH_PLANTS = 100


def needs_training(refinement: Refinement) -> bool:
    corrections = refinement.corrections
    return corrections.unseen >= max(
        _FEWEST_UNSEEN, _MOST_UNSEEN_SHARE * corrections.examples.plants
    )


def changes_in_words(changed: Changed) -> str:
    parts = {
        "added": changed.brought_back,
        "set aside": changed.dropped,
        "split": changed.split,
        "given another class": changed.reclassified,
        "outlined under your points": changed.outlined,
    }
    listed = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    return f"Plants: {listed}." if listed else "No plant was changed."


def in_words(refinement: Refinement, changed: Changed) -> str:
    plants, classes, lines = refinement.plants, refinement.classes, []
    checked = refinement.corrections.examples.plants
    if plants:
        before, after = plants.before, plants.after
        tried = (
            f"On your checked ground, with {checked:,} plants, the model had {before.false:,} "
            f"false and {before.missed:,} missed."
        )
        gain = (
            f"Expect about {after.false:,} and {after.missed:,} now, going by patches that were "
            "left out of the learning."
        )
        lines += [tried, gain if refinement.gains_plants else "Refining would do no better."]
    if classes:
        right = f"{classes.right_after:,} of your {classes.examples:,} examples"
        lines.append(
            f"The class was right for {right}, each left out of the learning."
            if refinement.gains_classes
            else "Your classes could not be told apart any better than the model does."
        )
    lines.append(changes_in_words(changed))
    if needs_training(refinement):
        lines.append(
            f"The model saw nothing, even faintly, at {refinement.corrections.unseen:,} of your "
            "plants, and refining cannot bring such plants back. The model needs training."
        )
    elif plants and plants.before.cost and checked < _ENOUGH_PLANTS:
        lines.append(f"About {_ENOUGH_PLANTS} checked plants would give a better result.")
    if changed != Changed() and "min_score" in refinement.pool.survey.manifest.analysis:
        lines.append("--min-score is still in force, and now applies to the refined scores.")
    return "\n".join(lines)
