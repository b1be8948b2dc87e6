"""The arrays that users pass: checking them, and reading them as linear light."""
