"""Finding the plants of a mosaic: options, resolution, tiles, resuming and clusters."""
