"""From a pool of inputs with no labels to a certified run, by asking people the right questions."""
