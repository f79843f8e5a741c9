"""From the options of a command to the code, channel and decoders that they name."""
