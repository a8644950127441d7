"""What prepares the public data that the shipped weights learn from."""
