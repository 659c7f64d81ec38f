"""Reads DICOM into volumes, SUV, tracers and contours."""
