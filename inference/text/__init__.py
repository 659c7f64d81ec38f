"""Matches words in free text, such as descriptions, names and column headings."""
