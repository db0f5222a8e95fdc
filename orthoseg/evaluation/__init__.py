"""Scores: predictions and labels in, numbers out."""
