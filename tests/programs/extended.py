"""Use the copy of the package beside this file, to which the manual's examples have been added."""

import json
import os
from pathlib import Path

import pandas as pd
import tensorflow as tf
from click.testing import CliRunner

from keras_selcurr.cli import main
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.server.protocol import PredictRequest


def run(line, name=None):
    result = CliRunner().invoke(
        main, line.split() + ["--json"] * bool(name), catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    if name:
        Path(f"{name}.json").write_text(result.stdout)


os.chdir(Path(__file__).parent)
run("train --data grades.csv --body identity --set task=within-one --max-risk 0.1 --out grades")
run("evaluate --predictions grades/predictions/test.npz", "evaluate a file")
run("predict grades grades.csv --out checked.csv")
truth = pd.read_csv("grades.csv").label
pd.read_csv("checked.csv").assign(truth=truth).to_csv("checked.csv", index=False)
run("monitor grades checked.csv", "monitor the run")
run("monitor grades/saved_model checked.csv", "monitor the export")

run("train --data sums.csv --out sums")
run("train --data visits.csv --column-kind client=address --out visits")
for name in ("sums", "visits"):
    run(f"export {name} --format onnx --out {name}-onnx")
    run(f"predict {name} {name}.csv", f"predict {name}")
    run(f"predict {name}-onnx {name}.csv", f"predict {name}-onnx")
visits = pd.read_csv("visits.csv", keep_default_na=False)
saved = tf.saved_model.load("visits/saved_model")
answers = saved.signatures["serving_default"](
    client=tf.constant(list(visits.client)), size=tf.constant(visits["size"], "float32")
)
Path("signature.json").write_text(json.dumps(answers["confidence"].numpy().tolist()))
Path("bad.csv").write_text("client,size\n1.2.3,1\n")
Path("refusal.txt").write_text(CliRunner().invoke(main, ["predict", "visits", "bad.csv"]).stderr)

run("train --data rings.csv --body sizes --out rings")
run("predict rings rings.csv", "predict rings")
for format in ("onnx", "litert"):
    run(f"export rings --format {format} --out {format}")
    run(f"predict {format} rings.csv", f"predict {format}")

run("train --data dna.csv --epochs 20 --out dna")
run("calibrate dna --max-risk 0.1")
run("export dna --out shipped")
run("predict shipped dna.csv", "predict dna")
run("audit --data dna.csv --out findings.csv", "audit")
model = Location.of(Path("shipped")).load()
request = PredictRequest.parse(b'{"instances": ["GCGCGGCA", "ATTATAAC"]}', model.reader)
Path("served.json").write_bytes(request.reply(model.run(list(model.prepare(request.inputs())))))
