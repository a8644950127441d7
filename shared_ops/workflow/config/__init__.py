"""A bundle's config: its settings, their presets, and the guard against unknown keys."""
