"""The selective model: its target, decision, selectors, gate, rules and metrics."""
