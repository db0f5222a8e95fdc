"""Instances per tile in, whole outlines out."""
