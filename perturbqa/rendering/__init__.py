"""What the book's build needs beyond Jupyter Book."""
