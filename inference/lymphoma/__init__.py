"""FDG tumour burden and the lymphoma risk models."""
