"""The part of Shapley values that has no exact form, estimated from random walks."""
