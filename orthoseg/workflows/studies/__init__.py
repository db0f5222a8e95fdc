"""The parts of a study: its file, its folds, its runs and their summary."""
