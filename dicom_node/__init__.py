"""The service: all that has a socket, a clock or a database."""

__version__ = "0.1.0"
IMPLEMENTATION_UID = "2.25.8432651905184846338935133121744108656"
