"""Ordinary photos, which have no place on the ground: found, measured and drawn."""
