"""Whether a candidate model behaves like a baseline, judged from their analyses alone."""
