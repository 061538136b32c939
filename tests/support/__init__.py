"""What the tests share: servers on loopback, and outside data."""
