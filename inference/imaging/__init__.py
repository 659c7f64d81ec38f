"""Volumes in patient space, and how to read them from DICOM and NIfTI."""
