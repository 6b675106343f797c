"""How often the promotion gate stops a broken model, and how often a plain retrain."""
