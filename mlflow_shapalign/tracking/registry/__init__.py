"""Work across many models: comparing versions, their history, and backfill."""
