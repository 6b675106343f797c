"""The colours of plots and pages. The methods' are Okabe and Ito's, safe for colour-blind eyes."""

METHOD_COLOURS = {
    "permutation": "#009e73",
    "tree_path_dependent": "#e69f00",
    "interventional": "#0072b2",
    "group_shapley": "#cc79a7",
}
PAPER = "#ffffff"
INK = "#1b2430"
MUTED = "#5b6675"
FAINT = "#aab2bd"
RULE = "#dbe0e6"
WASH = "#f3f5f8"
GOOD = "#1a7150"
CAUTION = "#b3480a"
# For magnitudes that belong to no one method.
SHADES = ("#f4f3f9", "#b4a9d6", "#6a51a3", "#2c1361")
# Low to high feature values, as readers know them from shap.
LEVELS = ("#1e88f5", "#9b3fc0", "#ff1f57")
