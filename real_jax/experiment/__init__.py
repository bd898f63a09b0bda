"""A run: its config, stages, checkpoints, results and report."""
