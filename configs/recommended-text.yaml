# For texts, if you fine-tune. Try train with no config first. As a flag: --fine-tune
# docs/results.md has the evidence.
method: plain
body: minilm
