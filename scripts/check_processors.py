"""Run Table 1's cells again as another x86 processor would, and count the labels that differ from the stored ones.

It prints a Markdown table, and exits with 1 if more than 1 label in 1,000 differs for any method. The solvers are
compiled anew, for a processor without AVX-512 and FMA, which takes a minute or two.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from reproduce import ROOT, get_committed_directory, load_experiment_runs

IMITATION = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "generic",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
MOST_DIFFERING = 1 / 1000


def predictions(results_dir: Path) -> pd.DataFrame:
    """The nested runs' predictions, one row a method, data set, repeat and bag."""
    parts = [
        pd.read_csv(io.StringIO(run.tables.read_text("predictions.csv")), dtype={"bag": str}).assign(
            method=run.method, dataset=run.dataset, processor=run.summary["processor"]
        )
        for run in load_experiment_runs(results_dir, "table1")
        if run.selection == "nested"
    ]
    return pd.concat(parts).set_index(["method", "dataset", "repeat", "bag"])


def compare(stored: pd.DataFrame, fresh: pd.DataFrame) -> pd.DataFrame:
    """For each method, how many labels were compared and differ, and the largest change in a score."""
    stored = stored.loc[fresh.index]  # a KeyError, if a fresh label has nothing to be compared with
    change = (stored.score - fresh.score).abs() / stored.score.groupby(["method", "dataset"]).transform("std")
    rows = pd.DataFrame({"differs": stored.predicted != fresh.predicted, "change": change}).groupby("method")
    return rows.agg(labels=("differs", "size"), differing=("differs", "sum"), change=("change", "max"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["musk1", "fox", "tiger"])
    parser.add_argument("--methods", nargs="+", help="default: all of Table 1")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument(
        "--stored", type=Path, default=get_committed_directory("table1"), help="the results to compare with"
    )
    parser.add_argument("--results-dir", type=Path, help="keep the new runs here, to carry on after a stop")
    parser.add_argument("--output", type=Path, help="write the table here too")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.results_dir or Path(scratch)
        words = ["-m", "experiment=table1", "selection=nested", f"dataset={','.join(args.datasets)}"]
        words += [f"cv.repeats={args.repeats}", f"results_dir={folder}"]
        words += [f"method={','.join(args.methods)}"] if args.methods else []
        environment = os.environ | IMITATION | {"NUMBA_CACHE_DIR": str(folder / ".numba")}
        subprocess.run([sys.executable, ROOT / "run.py", *words], env=environment, stdout=sys.stderr, check=True)
        stored = predictions(args.stored)
        table = compare(stored, predictions(folder))
    lines = [
        f"# The same labels on another processor\n\n`python scripts/check_processors.py --repeats {args.repeats}` on "
        f"{', '.join(args.datasets)}: nested runs, stored from {', '.join(stored.processor.unique())}, against runs "
        "that imitate another. Changes in a score are in standard deviations of the run's scores.\n",
        "| method | labels | differing | largest change in a score |\n|---|--:|--:|--:|",
        *(f"| `{row.Index}` | {row.labels} | {row.differing} | {row.change:.1e} |" for row in table.itertuples()),
    ]
    print(text := "\n".join(lines))
    if args.output:
        args.output.write_text(text + "\n", encoding="utf-8")
    sys.exit(int((table.differing > MOST_DIFFERING * table.labels).any()))


if __name__ == "__main__":
    main()
