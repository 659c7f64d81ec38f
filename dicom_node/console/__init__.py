"""The web console, health and metrics."""
