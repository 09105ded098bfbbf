"""The front end, encoders, decoders, fusion and beam search."""
