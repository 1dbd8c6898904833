"""Bring the database of a release's project up to date, in one transaction."""

import contextlib
import secrets

import numpy as np

from keras_selcurr.errors import InputError
from keras_selcurr.labelling.checked import rule_digest
from keras_selcurr.labelling.store import Store
from keras_selcurr.runs import migrations
from keras_selcurr.runs.folder import RunFolder


def upgrade(store: Store, run: RunFolder) -> None:
    """Add what a release did not store. In it, the error target and the classes never changed."""
    if store.get("secret"):
        return
    with store.transaction():
        if store.get("secret"):  # another process was first
            return
        store.put("secret", secrets.token_hex(32))
        store.add_stamps()
        terms, pool = store.get("terms"), store.get("pool")
        store.put("pool", migrations.upgraded_pool(pool))
        classes = pool["facts"]["classes"]
        descriptions = {
            name: text.removeprefix(name.replace("_", " ")).removeprefix(": ")
            for name, text in zip(classes, pool["descriptions"], strict=True)
        }
        store.put("terms", terms | {"descriptions": descriptions})
        attempts = [each | {"max_risk": terms["max_risk"]} for each in store.get("attempts", [])]
        done = [each for each in attempts if each["outcome"]]
        for each in done:
            if reason := (outcome := each["outcome"])["reason"]:
                # Its later sentences advise a target that nothing has paid for.
                outcome["reason"] = reason.partition(". ")[0].removesuffix(".") + "."
            else:
                each["passed"] = {"max_risk": each["max_risk"], "coverage": outcome["coverage"]}
        store.put("attempts", attempts)
        for name in (f"learnt-{each['number']}" for each in attempts):
            store.put_arrays(name, store.arrays(name) | {"places": np.arange(len(classes))})
        if not done:
            return
        certified = [each for each in done if not each["outcome"]["reason"]]
        own = max(certified, key=lambda each: each["outcome"]["coverage"], default=done[-1])
        store.put("published", own["number"])
        with contextlib.suppress(InputError):  # the run is gone
            record = run.record()
            promise = record.certificate and (record.certificate.max_risk, record.certificate.delta)
            is_ours = promise == (own["max_risk"], own["delta"]) and not record.calibration
            if is_ours or record.threshold is None:
                store.put("followed", rule_digest(record))
