"""Compares a PET with the same patient's earlier ones, from what is kept of each."""
