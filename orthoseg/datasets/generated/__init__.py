"""Generated fields, whose labels are exact and whose variety no real set offers."""
