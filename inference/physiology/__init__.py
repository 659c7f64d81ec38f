"""Finds where FDG goes in a healthy body."""
