"""Features, proxy, train, decode and score: plain functions from store to store."""
