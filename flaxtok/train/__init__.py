"""The one training loop, with its optimizer, sharding and checkpoints. It knows no task."""
