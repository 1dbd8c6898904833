"""The selective model: its task, selectors, gate, rules and metrics. It prints nothing."""
