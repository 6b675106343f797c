"""The hook that analyses each model as it is logged."""
