"""What the caller of a tool gets of the answers: the fields asked for, and for a model what fits."""
