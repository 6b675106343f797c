"""The passes over the rows: PFI, both SHAP settings, and then interactions."""
