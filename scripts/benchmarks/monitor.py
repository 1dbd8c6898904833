"""How often `monitor` raises a false alarm, and how soon a true one, on simulated streams.

The promise is 2% at δ = 0.05. Each stream has a calibration of its own, on 2,000 examples of which
80% are accepted and 2% foreign in expectation. Every accepted row is checked.
"""

import numpy as np

from keras_selcurr.selection.monitoring import Alarm, Stream, alarms
from keras_selcurr.selection.records import Counts, Promise

STREAMS = 1000
CALM = 6250
LATER = 6250
CALIBRATION = 2000
USUAL = {"risk": 0.02, "accepted": 0.8, "foreign": 0.02}
CHANGES = [{}, {"risk": 0.06}, {"risk": 0.04}, {"accepted": 0.7}, {"foreign": 0.1}]


def watched(random: np.random.Generator, change: dict[str, float]) -> tuple[Stream, list[Alarm]]:
    rates = {k: np.repeat([v, change.get(k, v)], [CALM, LATER]) for k, v in USUAL.items()}
    luck, wrong = random.random(CALM + LATER), random.random(CALM + LATER) < rates["risk"]
    accepted, foreign = luck < rates["accepted"], luck > 1 - rates["foreign"]
    stream = Stream(np.zeros(len(luck)), accepted, foreign, accepted, wrong)
    counts = random.multinomial(CALIBRATION, [USUAL["accepted"], USUAL["foreign"], 0])
    expected = Counts(
        examples=CALIBRATION, accepted=counts[0], accepted_errors=0, foreign=counts[1]
    )
    promise = Promise(max_risk=USUAL["risk"], delta=0.05, examples=CALIBRATION)
    return stream, alarms(stream, promise, expected, promise.delta)


def main() -> None:
    for change in CHANGES:
        random, early, delays = np.random.default_rng(0), 0, []
        for _ in range(STREAMS):
            stream, found = watched(random, change)
            row = min((alarm.row for alarm in found), default=None)
            if row is not None and (row < CALM or not change):
                early += 1
            else:
                counted = stream.accepted if "risk" in change else np.ones(CALM + LATER)
                delays.append(np.inf if row is None else counted[CALM : row + 1].sum())
        unit = "checks" if "risk" in change else "rows"
        delay = f", and a median of {np.median(delays):.0f} {unit} to the alarm" * bool(change)
        print(f"{change or 'No change'}: {early} of {STREAMS:,} false alarms{delay}")


if __name__ == "__main__":
    main()
