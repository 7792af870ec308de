"""Changing a photographed grain: its shape, its spines, and blends with another grain."""
