"""The `aac` command."""
