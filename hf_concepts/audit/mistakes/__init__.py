"""Where predictions and labels disagree."""
