"""A standard deviation that outliers do not move."""

MAD_TO_SD = 1.4826
"""Times the median absolute deviation, this is the standard deviation of normal values."""
