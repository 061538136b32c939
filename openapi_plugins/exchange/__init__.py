"""From a request to a result: credentials, retries, redirects and the answer."""
