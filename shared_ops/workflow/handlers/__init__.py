"""The handlers that the configs list. They turn an engine's run into a job with files."""
