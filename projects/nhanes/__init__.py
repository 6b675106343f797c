"""Section 4 of Liu (2020), "Cotenability and Causality": grouped SHAP on NHANES I."""
