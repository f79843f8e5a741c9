"""Finding a signal in a raw capture, and following its clock, carrier and level."""
