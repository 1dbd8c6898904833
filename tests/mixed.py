"""A table with columns of every kind, whose label follows from a number, a category and a date."""

import numpy as np
import pandas as pd

from tests.text_preset import sentences

KINDS = {
    "Income (€)": "number",
    "class": "category",
    "shop": "category",
    "member": "number",
    "signed": "date",
    "noise": "number",
}


def customers(count, seed=0, with_text=False):
    random = np.random.default_rng(seed)
    income, job = (
        random.normal(2000, 500, count).round(),
        random.choice(["cook", "Vét", "pilot"], count),
    )
    signed = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1400, count), "D")
    score = (income - 2000) / 500 + 2 * (job == "pilot") + 2 * (signed.weekday >= 5) - 1.2
    frame = pd.DataFrame(
        {
            "customerID": [f"c-{seed}-{row}" for row in range(count)],
            "Income (€)": np.where(random.random(count) < 0.05, np.nan, income),
            "class": job,
            "shop": [f"shop{number}" for number in random.integers(0, 70, count)],
            "member": random.random(count) < 0.5,
            "signed": signed,
            "noise": random.normal(size=count).round(2),
            "country": "NZ",
        }
    )
    if with_text:
        texts, moods = zip(*sentences(count), strict=True)
        frame, score = frame.assign(Title=texts), score + 4 * np.array(moods) - 2
    return frame.assign(label=np.where(score + random.normal(0, 0.2, count) > 0, "yes", "no"))
