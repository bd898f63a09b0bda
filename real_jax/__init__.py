"""Exemplar-free class-incremental learning (REAL) in JAX."""

__version__ = "0.1.0"
