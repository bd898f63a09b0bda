"""What a run stores, and how a later run finds it again."""
