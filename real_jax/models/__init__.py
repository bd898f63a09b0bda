"""Backbones, the heads that train them, and random buffers."""
