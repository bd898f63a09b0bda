"""Bringing images to the devices in batches."""
