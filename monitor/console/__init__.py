"""The live console: what it knows, its web server, and its page in static/."""
