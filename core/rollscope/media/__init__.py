"""Encoding frames as GIF and MP4."""
