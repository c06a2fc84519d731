"""Nested sampling, least squares, evidence and model comparison."""
