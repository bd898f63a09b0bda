"""The second half of a run: learning classes in phases."""
