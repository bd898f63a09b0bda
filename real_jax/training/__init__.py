"""Training a network: stages as values, their losses, one step builder and one loop."""
