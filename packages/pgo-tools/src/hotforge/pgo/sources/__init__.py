"""Where source comes from: folders, archives, requirements and git."""
