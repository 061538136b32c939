"""Our CPU cost beside that of other frameworks, all against one scripted server."""
