"""From images to the rows that a classifier sees."""
