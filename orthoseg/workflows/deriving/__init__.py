"""Deriving the results from a survey and the user's files."""
