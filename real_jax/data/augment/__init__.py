"""Cutting and distorting the views that training sees."""
