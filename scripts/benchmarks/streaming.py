"""The peak memory of `predict` on a table, and on ten times its rows, in each format.

Usage: streaming (RUN | EXPORT) TABLE.csv [SUFFIX]...
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SUFFIXES = (".csv", ".csv.gz", ".jsonl", ".parquet", ".xlsx")


def write(source: str, times: int, path: Path) -> int:
    import pandas as pd

    table = pd.concat([pd.read_csv(source)] * times, ignore_index=True)
    table = table.assign(ticket=[f"{row:09d}" for row in table.index])
    if "text" in table:  # a workbook stores equal texts once
        table["text"] += " " + table.ticket
    if path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        writers = {".parquet": table.to_parquet, ".xlsx": table.to_excel}
        writers.get(path.suffix, table.to_csv)(path, index=False)
    return len(table)


def peak(model: str, path: Path) -> tuple[float, float]:
    """In MB, and the seconds."""
    flags = ["--top=3", "--keep=ticket", f"--out={path.parent / 'answers.csv'}"]
    line = [sys.executable, "-m", "keras_selcurr", "predict", model, str(path), *flags]
    began, process = time.perf_counter(), subprocess.Popen(line, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"predict failed on {path}.")
    return usage.ru_maxrss / 2**10, time.perf_counter() - began


def main(model: str, source: str, *suffixes: str) -> None:
    for suffix in suffixes or SUFFIXES:
        figures = []
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as name:
                path = Path(name, f"inputs{suffix}")
                # A child's peak starts from its parent's, so this process stays small.
                with ProcessPoolExecutor(1) as pool:
                    rows = pool.submit(write, source, times, path).result()
                figures.append((rows, *peak(model, path)))
        shown = "; ".join(f"{n:,} rows, {size:,.0f} MB, {took:.0f} s" for n, size, took in figures)
        print(f"{suffix}: {shown}; {figures[1][1] / figures[0][1]:.2f} times the memory")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) >= 3 else sys.exit(__doc__)
