"""Profiles: their file formats, bundles, inspection and publishing."""
