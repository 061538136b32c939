"""The handles on a run: its session, its state, its usage and its tool loop. Contexts carry them."""
