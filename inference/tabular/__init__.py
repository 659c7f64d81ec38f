"""Reads users' spreadsheets and clinical variables."""
