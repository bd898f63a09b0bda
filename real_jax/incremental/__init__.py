"""Learners, which take classes one phase at a time, and the metrics that score them."""
