"""Statistics of the SHAP values, each updated one block of rows at a time."""
