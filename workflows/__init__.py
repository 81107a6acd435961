"""What the page and the command line both call."""
