"""Metrics, ranking and statistics."""
