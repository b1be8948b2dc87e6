"""Result folders and their reports."""
