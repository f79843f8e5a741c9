"""`study`: train a sweep of widths, measure them, and draw the figures."""
