"""Models in the Hugging Face format: loading, shrinking, exporting and publishing."""
