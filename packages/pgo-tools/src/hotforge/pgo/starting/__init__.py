"""`init`: looks at a project, and suggests its settings."""
