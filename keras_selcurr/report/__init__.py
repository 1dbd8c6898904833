"""Text, plots and pages, and the figures and previews behind them. No TensorFlow."""
