"""The requests of the local model's benchmark, and the APIs that they are put to."""
