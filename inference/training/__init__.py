"""Cohorts, training recipes and validation statistics."""
