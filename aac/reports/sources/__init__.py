"""Results files, published rows and kept clips, and which rows a report takes."""
