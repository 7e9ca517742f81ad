"""The train and score jobs."""
