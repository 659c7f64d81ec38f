"""Findings in, DICOM objects out. Importing this loads neither highdicom nor Pillow."""

from __future__ import annotations

from reporting.style import SeriesStyle
from reporting.values import Issue, Reference, Result

__all__ = ["Issue", "Reference", "Result", "SeriesStyle"]
