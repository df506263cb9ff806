"""The record of a build that was only watched, from which any of its calls can be repeated."""
