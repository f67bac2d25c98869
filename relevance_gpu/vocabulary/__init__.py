"""Names for things, and the probability of each name for an object."""
