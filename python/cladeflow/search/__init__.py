"""The search for the highest likelihood: its coordinates, starts and climbs."""
