"""The colours of plots and pages. The methods' are Okabe and Ito's, safe for colour-blind eyes."""

from mlflow_shapalign.results.names import (
    GROUP_SHAPLEY,
    INTERVENTIONAL,
    PATH_DEPENDENT,
    PERMUTATION,
)

METHOD_COLOURS: dict[str, str] = {
    PERMUTATION: "#009e73",
    PATH_DEPENDENT: "#e69f00",
    INTERVENTIONAL: "#0072b2",
    GROUP_SHAPLEY: "#cc79a7",
}
PAPER = "#ffffff"
INK = "#1b2430"
MUTED = "#5b6675"
FAINT = "#aab2bd"
RULE = "#dbe0e6"
WASH = "#f3f5f8"
GOOD = "#1a7150"
CAUTION = "#b3480a"
OUTCOME_COLOURS = {"unchanged": GOOD, "changed": CAUTION, "undecided": MUTED}
VERDICT_COLOURS = {
    "interventional_better": METHOD_COLOURS[INTERVENTIONAL],
    "path_dependent_better": METHOD_COLOURS[PATH_DEPENDENT],
    "no_difference": MUTED,
    "inconclusive": "#d3d8de",
    "interventional_only": "#8ecbf0",
}
# Low to high in heatmaps. Purple, so that it is not taken for a method's colour.
SHADES = ("#f4f3f9", "#b4a9d6", "#6a51a3", "#2c1361")
# Low to high feature values, as readers know them from shap.
LEVELS = ("#1e88f5", "#9b3fc0", "#ff1f57")
