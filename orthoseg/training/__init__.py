"""Recipes and the loop that turns them into model folders. No GIS library is needed."""
