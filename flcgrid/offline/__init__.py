"""The same grid and controllers in one process, as fast as possible."""
