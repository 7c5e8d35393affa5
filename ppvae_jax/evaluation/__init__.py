"""Measuring samples. Nothing that trains, filters or samples may import this."""
