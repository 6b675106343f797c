"""Section 3 of Liu (2020), "Cotenability and Causality", with the exact group value added."""
