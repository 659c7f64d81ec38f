"""The storage SCP and its spool."""
