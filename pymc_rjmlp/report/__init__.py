"""The output folder and its page."""
