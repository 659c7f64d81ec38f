"""The service: all that has a socket, a clock or a database."""

__version__ = "0.1.0"
