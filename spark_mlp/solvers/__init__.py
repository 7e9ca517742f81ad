"""Solvers see `weights -> (loss, gradient)` and nothing of Spark."""
