"""The first half of a run: training a backbone on the base classes."""
