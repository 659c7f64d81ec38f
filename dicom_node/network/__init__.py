"""DICOM associations: the storage SCP, queries, TLS and the fast C-STORE path."""
