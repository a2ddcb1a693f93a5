"""Gathers all agents' angles for a frame, and answers their accelerating-power queries."""
