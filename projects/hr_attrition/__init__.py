"""Wang, Mao, Liang and Chen, "A Model Explanation Framework Aligning Shapley Contributions and
Permutation Feature Importance", beside a case in which the SHAP setting does matter.
"""
