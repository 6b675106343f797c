"""The two passes over the rows: PFI, then both SHAP settings."""
