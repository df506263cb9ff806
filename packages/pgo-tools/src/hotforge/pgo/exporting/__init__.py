"""Files with which a project's own build uses a profile: `exporting.export` is the main flow."""
