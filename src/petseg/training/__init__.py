"""Phantoms, recipes and the training loops."""
