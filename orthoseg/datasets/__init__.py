"""Labelled images: formats, crops, splits, augmentation and generated fields."""
