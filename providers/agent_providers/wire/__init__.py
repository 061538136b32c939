"""What the clients of all hosted models share: requests, retries, event streams and errors."""
