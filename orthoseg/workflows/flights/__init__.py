"""The flights of a batch: which they are, which are done, and what they found."""
