"""The CI jobs that `init` writes, for GitHub Actions and for GitLab."""
