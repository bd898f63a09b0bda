"""The heads and methods that REAL is compared with, each from its paper's equations."""
