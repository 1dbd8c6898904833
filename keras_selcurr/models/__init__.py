"""Predictors: their bodies, encoders and heads, and the solving of a head."""
