"""Run the paper's experiments, or others, and build the report. The same command resumes an interrupted run."""

import argparse
import math
import subprocess
import sys
from functools import cache
from pathlib import Path

import joblib
import yaml
from collect import get_excluded_tables

from mil.evaluation import Method
from mil.evaluation.execution.source_hashing import hash_sources
from mil.evaluation.results import store
from mil.evaluation.results.loading import prune_tables
from mil.evaluation.results.schema import StoredRun
from mil.exceptions import InputError
from mil.report.results.loading import load_runs
from mil.report.results.reference import load_reference_runs

ROOT = Path(__file__).resolve().parent.parent

# Each experiment in conf/experiment, and the overrides of --quick.
EXPERIMENTS = {
    "table1": "dataset=musk1 method=svrsvm,mikernel cv.repeats=2 cv.folds=2",
    "table2": "dataset.group=rec.sport.hockey method=svrsvm,max_norm cv.repeats=2 cv.folds=2",
    "figure2": "dataset.witness_rate=0.2,0.8 method=svrsvm,best_threshold,awsvm cv.repeats=2",
    "sival": "dataset.target=AjaxOrange method=ecsvm cv.repeats=2",
    "ablation": "dataset=synthetic method=svrsvm_plus,svrsvm_plus_no_mean_ratio cv.repeats=2",
    "later": "dataset=musk1 method=citation_knn,miles cv.repeats=1 cv.folds=2",
    "leaderboard": "dataset=musk1,ucsb method=mikernel,citation_knn cv.folds=2",
    "witnesses": "dataset=spam method=sil,max_norm",
    "raff_holt": "method=svrsvm_plus,mind",
    "embeddings": "dataset=biopsies method=linear_probe,bag_size",
    "tcga_authors": "dataset.cohort=brca method=linear_probe",
    "tcga_sites": "dataset.cohort=brca method=linear_probe",
    "detection": "dataset=ucf_crime method=linear_probe,softpool cv.repeats=1",
    "targets": "dataset=lj method=linear_probe,pooled",
}
FIGURE1 = "figure1"  # it needs no run, only the fit that illustrations.py makes
PAPER = [FIGURE1, "table1", "table2", "figure2", "sival", "ablation"]

# Serial overhead that stored runs do not record.
SECONDS_PER_START = 10  # of an experiment: Python, its libraries and the workers
SECONDS_PER_RUN = 0.5  # its config, its data and its files
SECONDS_PER_REPEAT = 0.02  # its folds, its metrics, and a fresh sample of generated data
SECONDS_PER_FOLD = 0.005  # sending and storing it
SECONDS_PER_REPORT = 20
SECONDS_OF_ILLUSTRATIONS = 20


def get_committed_directory(experiment: str) -> Path:
    shared = {"raff_holt": "witnesses", "tcga_authors": "embeddings", "tcga_sites": "embeddings"}
    shared |= dict.fromkeys(PAPER, "paper")
    return ROOT / "results" / shared.get(experiment, experiment)


def load_experiment_runs(results_dir: Path, experiment: str) -> list[StoredRun]:
    return [run for run in load_runs(results_dir)[0] if run.experiment == experiment]


def estimate_remaining_seconds(experiment: str, results_dir: Path, workers: int) -> float | None:
    """Estimate from the committed runs the time of those missing from `results_dir`, or return None without any."""
    runs = [run for run in load_reference_runs() if run.experiment == experiment]
    if not runs:
        return None
    seconds = SECONDS_PER_START + SECONDS_PER_RUN * len(runs)
    passes: dict[str, float] = {}
    for run in runs:
        if not _is_current(results_dir / run.relative_path):
            seconds += SECONDS_PER_REPEAT * run.repeats + SECONDS_PER_FOLD * run.n_folds
            key = run.summary.get(
                "pass_key", run.relative_path
            )  # both selections come from one pass, which counts once
            passes[key] = max(passes.get(key, 0), (run.cpu_seconds or 0) / min(workers, run.n_folds))
    return seconds + sum(passes.values())


def count_missing_cells(experiment: str) -> int:
    """Count the pairs of data set and method that have no committed run."""
    cells = {(run.dataset, run.method) for run in load_reference_runs() if run.experiment == experiment}
    config = yaml.safe_load((ROOT / "conf" / "experiment" / f"{experiment}.yaml").read_text(encoding="utf-8"))
    listed = config["hydra"]["sweeper"]["params"]["method"].split(",") if "hydra" in config else []
    methods = {*listed, *(method for _, method in cells)}
    return len({dataset for dataset, _ in cells}) * len(methods) - len(cells)


def _is_current(directory: Path) -> bool:
    """Return whether `directory` holds a run of the current source code."""
    try:
        summary = store.read_summary(directory / "summary.json")
    except InputError:  # there is none, or it will be rebuilt
        return False
    return summary["source_checksum"] == _get_source_checksum(
        *Method.from_config(summary["config"]["method"]).targets()
    )


@cache
def _get_source_checksum(*targets: str) -> str:
    return hash_sources(targets)


def format_estimate(directories: dict[str, Path], n_jobs: int) -> str:
    workers = joblib.effective_n_jobs(n_jobs)
    seconds = {
        name: estimate_remaining_seconds(name, directory, workers)
        for name, directory in directories.items()
        if name != FIGURE1
    }
    unknown = [name for name, value in seconds.items() if value is None]
    missing_cells = {name: count_missing_cells(name) for name in seconds}
    unknown += [f"{count} cells of {name}" for name, count in missing_cells.items() if count]
    known = {name: value for name, value in seconds.items() if value is not None}
    known["figures and report"] = SECONDS_PER_REPORT * len(set(directories.values()))
    known["figures and report"] += SECONDS_OF_ILLUSTRATIONS * len(_find_missing_illustrations(directories))
    parts = ", ".join(f"{name} {value / 60:.1f}" for name, value in known.items())
    message = (
        f"About {math.ceil(sum(known.values()) / 60)} minutes with {workers} workers ({parts}), based on the "
        "committed runs. A slower machine can take twice that."
    )
    return f"{message} Not counted, having no committed runs: {', '.join(unknown)}." if unknown else message


def _find_missing_illustrations(directories: dict[str, Path]) -> list[Path]:
    paper_directories = dict.fromkeys(directories[name] for name in PAPER if name in directories)
    return [directory for directory in paper_directories if not (directory / "illustrations.json").exists()]


def prune_all(results_dir: Path) -> None:
    """Delete the tables that a collection leaves out."""
    for path in results_dir.glob("*/*/summary.json"):
        prune_tables(path.parent, get_excluded_tables(path.parent))


def check_results(directories: dict[str, Path], quick: bool, n_jobs: int) -> list[str]:
    """Return the differences between stored and recomputed results. All files are checked for damage."""
    import recheck  # loads Hydra and the solvers

    differences = []
    runs_in = {}
    for results_dir in dict.fromkeys(directories.values()):
        runs_in[results_dir], problems = load_runs(results_dir, required=False) if results_dir.is_dir() else ([], [])
        damaged = [problem for problem in problems if problem.status == "unreadable"]
        differences += [f"{results_dir / problem.relative_path}: {problem.message}" for problem in damaged]
    for name, results_dir in directories.items():
        runs: list[StoredRun] = [run for run in runs_in[results_dir] if run.experiment == name]
        illustrations_path = results_dir / "illustrations.json"
        if name == FIGURE1 and illustrations_path.exists():
            differences_by_path = {illustrations_path: recheck.compare_figure1(illustrations_path)}
        elif runs:
            intact = [run for run in runs if not run.table_errors]
            sample = recheck.select_quick_sample(intact) if quick and intact else intact
            verdicts = joblib.Parallel(n_jobs)(joblib.delayed(recheck.compare_run)(run) for run in sample)
            differences_by_path = {run.directory: verdict for run, verdict in zip(sample, verdicts, strict=True)}
        else:
            differences_by_path = {results_dir: f"it holds nothing of {name}"}
        differences += [f"{path}: {difference}" for path, difference in differences_by_path.items() if difference]
        print(
            f"{name}: {len(differences_by_path)} checked, {sum(map(bool, differences_by_path.values()))} differ.",
            flush=True,
        )
    return differences


def run_script(script: str, *arguments: str) -> bool:
    return subprocess.run([sys.executable, str(ROOT / script), *arguments], check=False).returncode == 0


def run_experiments(directories: dict[str, Path], quick: bool, n_jobs: int) -> list[str]:
    """Run each experiment, build the reports, and return the names of the failed steps."""
    failed = []
    for name, directory in directories.items():
        if name != FIGURE1:
            part = EXPERIMENTS[name].split() if quick else []
            if not run_script(
                "run.py", "-m", f"experiment={name}", *part, f"results_dir={directory}", f"n_jobs={n_jobs}"
            ):
                failed.append(name)
    for directory in _find_missing_illustrations(directories):
        part = ["--datasets", "musk1"] if quick else []
        if not run_script("scripts/illustrations.py", str(directory), *part):
            failed.append("illustrations")
    for directory in dict.fromkeys(directories.values()):
        if not run_script("run.py", "task=report", f"results_dir={directory}"):
            failed.append("report")
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[FIGURE1, *EXPERIMENTS], default=PAPER, help="default: the paper's"
    )
    parser.add_argument("--quick", action="store_true", help="a small part of each experiment, to check the set-up")
    parser.add_argument(
        "--results-dir", type=Path, help="default: in results/runs; with --check, the committed results"
    )
    parser.add_argument("--n-jobs", type=int, default=-1, help="worker processes; default: one per core")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--estimate", action="store_true", help="only print the estimated duration")
    modes.add_argument("--check", action="store_true", help="compute one fold of each stored run again, and compare")
    modes.add_argument("--prune", action="store_true", help="delete the large tables that a collection leaves out")
    args = parser.parse_args()
    n_jobs = 1 if args.quick else args.n_jobs

    def get_results_directory(name: str) -> Path:
        default = ROOT / "results" / "runs" / ("quick" if args.quick else get_committed_directory(name).name)
        return (args.results_dir or (get_committed_directory(name) if args.check else default)).expanduser()

    directories = {name: get_results_directory(name) for name in args.only}
    if args.check:
        sys.exit("\n".join(check_results(directories, args.quick, n_jobs)) or 0)
    if args.prune:
        for directory in set(directories.values()):
            if not directory.is_dir():
                sys.exit(f"{directory} is not a directory.")
            prune_all(directory)
        return
    if args.quick:
        print("This takes a minute or two.", flush=True)
    else:
        print(format_estimate(directories, n_jobs), flush=True)
    failed = [] if args.estimate else run_experiments(directories, args.quick, n_jobs)
    if failed:
        sys.exit(f"Failed, with the causes above: {', '.join(failed)}.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
