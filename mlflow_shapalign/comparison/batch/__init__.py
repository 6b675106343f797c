"""A batch of rows against the stored analysis of the model that predicts them."""
