"""The commands that made the stored runs. They run in the folder that holds the data."""

BODY = ["--body", "tests.bodies:stateful"]
QUICK = ["--set", "training.learning_rate=0.01", "--set", "batch_size=32"]
PICTURES = ["--data", "pictures.csv", *BODY, *QUICK]
TEXTS = ["--data", "texts.csv", "--body", "preset", *QUICK]

TRAIN = {
    "certified": [*PICTURES, "--epochs", 6, "--max-risk", 0.4],
    "text": [*TEXTS, "--epochs", 6, "--method", "hccl-hcls", "--max-risk", 0.4],
    "frozen": [*TEXTS, "--epochs", 6, "--method", "sat", "--set", "model.frozen=true"],
}
# Its file leaves the mask's length open, and cuts the run short.
INTERRUPTED = ["train", "short.yaml", *BODY, "--resume", "--out"]
SWEEP = ["sweep", "sweep.yaml", *BODY, "--no-export", "--out", "swept"]
INPUTS = {
    "certified": [f"pictures/{number}.png" for number in range(6)],
    "text": ["the film was good", "bad plot", "Véry GOOD", ""],
}
INPUTS |= {"frozen": INPUTS["text"], "recalibrated": INPUTS["certified"]}
INPUT_FILES = {"certified": "new.csv", "text": "texts.csv"}

# What follows is stored from 39711f9 on.
NUMBERS = ["--data", "numbers.csv"]
TRAIN_SINCE = {
    "solved": ["--data", "texts.csv", "--body", "preset", "--max-risk", 0.4],
    "ranked": [*PICTURES, "--method", "ranked", "--epochs", 4, "--max-risk", 0.4],
    "vectors": [*NUMBERS, "--max-risk", 0.3, "--class-risk", "high=0.25"],
}
ROWS = [[-1.5, 0.2, 10.0], [1.2, -0.4, 30.0], [0.05, 0.0, 20.0], [90.0, 90.0, 90.0]]
INPUTS_SINCE = {"solved": INPUTS["text"], "ranked": INPUTS["certified"], "vectors": ROWS}
ONNX = {"solved": "texts.csv", "vectors": "numbers.csv"}
ESTIMATORS = ("around-estimator", "own-network")

# What follows is stored from ac11558 on. Each run has a file of later inputs, NAME-later.csv.
TRAIN_TABLES = {
    "mixed": ["--data", "mixed.csv", "--max-risk", 0.2, "--max-miss", "yes=0.3"],
    "tags": ["--data", "tags.csv", "--tags", "--accept", "tags", "--max-risk", 0.3],
    "costs": ["--data", "costs.csv", "--review-cost", 0.3, "--mistake-cost", "yes:no=4"],
}
EXPORTS = [(name, form) for name in TRAIN_TABLES for form in ("saved-model", "onnx")]
EXPORTS.append(("mixed", "litert"))

# Stands for the folder in the paths that runs record.
HERE, WITH_PATHS = "@HERE@", (".yaml", ".json", ".html")
