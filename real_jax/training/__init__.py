"""The three losses, one step builder and one loop."""
