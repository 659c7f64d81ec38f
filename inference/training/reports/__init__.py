"""What `train` and `validate` write."""
