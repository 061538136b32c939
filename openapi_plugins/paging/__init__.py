"""Lists that come in pages: how the document and the answers say to go on, and the walk from page to page."""
