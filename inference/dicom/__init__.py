"""Reads DICOM bytes into headers, pixels and series."""
