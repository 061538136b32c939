"""A ready-made client and a ready-made middleware. They use public names only, as yours would."""
