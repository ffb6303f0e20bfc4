"""A checkpoint's files and its card, in a folder or on the Hub."""
