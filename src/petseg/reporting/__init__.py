"""Lesion measures, pictures and pages."""
