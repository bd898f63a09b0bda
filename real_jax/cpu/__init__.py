"""Faster routes for a CPU. They change no result beyond rounding, and no model knows of them."""
