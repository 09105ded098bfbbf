"""The tokenizer and the caption scores."""
