"""benchdnn's syntax: words, batch files and the values of options."""
