"""What a run folder holds, the cohort that fills it, and the model that comes of it."""
