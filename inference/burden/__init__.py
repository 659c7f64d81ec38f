"""Finds and measures the avid foci of any PET."""
