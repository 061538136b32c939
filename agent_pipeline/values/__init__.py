"""Parts, messages, responses, usage, options and errors. Nothing here does I/O."""
