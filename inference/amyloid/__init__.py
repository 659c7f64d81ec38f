"""Amyloid load from PET alone."""
