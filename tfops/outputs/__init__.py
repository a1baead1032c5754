"""Writes files and folders by one rule: replace only what we wrote, and all of it at once."""
