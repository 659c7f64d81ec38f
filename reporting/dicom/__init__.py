"""Encodes findings as DICOM objects."""
