"""What the remote agents and the two servers share. Nothing here is public."""
