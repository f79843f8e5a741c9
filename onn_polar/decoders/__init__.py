"""Classical decoders, and the posteriors that the nets are trained on."""
