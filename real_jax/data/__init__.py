"""Images: their sources, their division into phases, loading and augmentation."""
