"""Chat clients: the tool loop and the layers around one vendor."""
