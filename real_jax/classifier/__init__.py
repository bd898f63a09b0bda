"""The stored classifier of photos: learning, forgetting, merging and predicting."""
