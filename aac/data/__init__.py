"""Corpora, audio, vocabulary and batches."""
