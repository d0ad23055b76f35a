"""What every primitive and engine builds on. Nothing here imports from the layers above."""
