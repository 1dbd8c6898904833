"""The papers' methods: difficulty, curricula, objectives, and the call to `model.fit`."""
