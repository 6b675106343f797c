"""scikit-learn's meta-estimators: models that hold other models, read through those."""
