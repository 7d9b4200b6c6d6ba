"""Derives a spec from example calls, by trying out the reference."""
