"""Computes the radiomic features of one lesion in one image."""
