"""Every figure in the docs. Run one as `python -m benchmarks.NAME`, or all as `python -m benchmarks`."""
