"""Figures, and the report as one HTML file."""
