"""Which pictures a result has."""

from mlflow_shapalign.report import plots
from mlflow_shapalign.report.plots.png import to_png
from mlflow_shapalign.report.wording import has_groups
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison


def draw_pictures(result: Analysis | Comparison) -> dict[str, bytes]:
    """The PNG pictures of the result's page, by name. One that would show nothing is left out."""
    if isinstance(result, Comparison):
        return {"comparison": to_png(plots.plot_comparison(result))}
    pictures = {
        "overlap": to_png(plots.plot_overlap(result)),
        "beeswarm": to_png(plots.plot_beeswarm(result)),
    }
    if has_groups(result):
        pictures["groups"] = to_png(plots.plot_groups(result))
        pictures["group_beeswarm"] = to_png(plots.plot_beeswarm(result, groups=True))
    if len(result.association) > 1:
        pictures["correlation"] = to_png(plots.plot_correlation(result))
    return pictures
