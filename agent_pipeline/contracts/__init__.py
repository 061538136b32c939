"""What layers know of each other: contexts, protocols, tools, context providers and the handles on a run."""
