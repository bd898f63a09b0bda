"""From images to features, from features to classes learned in phases, and their scores."""
