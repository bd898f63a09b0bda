"""Chores that every other package shares: errors, progress, devices and files."""
