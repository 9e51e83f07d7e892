"""Turns the portable build into the packages that users install."""
