"""The estimator and the model."""
