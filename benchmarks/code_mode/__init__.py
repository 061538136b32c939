"""Code mode: what a call costs beside fastmcp, and how that grows."""
