"""The learned receiver: a model of the channel, its trellis, and a search for the codeword."""
