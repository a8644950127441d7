"""What each task asks of any network: its cases, its targets, and its outputs as scores."""
