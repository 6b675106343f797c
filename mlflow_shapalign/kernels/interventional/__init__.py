"""Exact interventional Shapley values, Owen values and interactions.

At a leaf of value v, let B be the players whose splits the explained row fails, and A those that
a background row fails. Some mixture of the two rows reaches the leaf only if A and B are disjoint.
Then

    each player in A gets v w(|A|, |B|), each in B gets -v w(|B|, |A|),
    where w(a, b) = (a - 1)! b! / (a + b)!.

The sums run over pairs of patterns (see `row_patterns`) and reach the rows by look-up, so the cost
grows with rows plus background, not with their product.

Fixed features form one extra player, which every background row fails and |A| does not count.
Interactions take the same walk, with a cell per pair of players in place of one per player.
So do Owen values, with the weights of `owen_credit`. `tiled_credit` is a faster way to both values
at most leaves.

The formula is that of Independent Tree SHAP in Lundberg et al. (2020), "From local explanations to
global understanding with explainable AI for trees", doi:10.1038/s42256-019-0138-9. Grouping rows by
pattern is also how Woodelf (Nadel and Wettenstein, 2026) gets its cost.
"""

from mlflow_shapalign.kernels.interventional.row_patterns import MAX_ROWS
from mlflow_shapalign.kernels.interventional.walk import interventional

__all__ = ["MAX_ROWS", "interventional"]
