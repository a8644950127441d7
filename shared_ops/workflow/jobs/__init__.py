"""What the commands and the Python functions do with a config."""
