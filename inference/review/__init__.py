"""Turns a reader's clicks and strokes into masks, and images into what a browser shows."""
