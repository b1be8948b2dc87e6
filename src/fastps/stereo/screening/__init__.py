"""Finding the frames that disagree with the rest of their capture."""
