"""Results for people and for other programs: overlays, HTML and JSON lines."""
