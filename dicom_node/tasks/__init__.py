"""The work behind the commands that run without the service, or beside it."""
