"""Error counts, their intervals, and Monte Carlo simulation."""
