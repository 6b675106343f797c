"""What all plots share: figures, the style of an Axes, marks and text."""
