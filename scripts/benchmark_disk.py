"""Memory and time on a study that stays on disk, through the command line.

It writes made-up slides, and deletes them at the end. After an interruption the same command carries on. It takes two
cores, and twice the study's size in memory: for the files in the system's cache, and for a fit in memory. Linux only.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil
from machine import hardware
from slides import DIMENSIONS, STRUCTURES, make_slides

import mil
from mil.api.configs import Settings
from mil.api.fitting import fit_model
from mil.data import Dataset
from mil.methods.softpool._training import EPOCHS
from mil.persistence.model import Model
from mil.utils.files import write_csv, write_text
from mil.utils.memory import configure_allocator

ROOT = Path(__file__).resolve().parents[1]
FULL_GB = 10.0
MOST_GB = 3.0
MOST_RATIO = 1.5
MOST_READINGS = 3.0
N_FEATURES = 1024
NOISE_ROWS = 2**15  # drawn once: fresh noise for every instance would take longer than a fit
NEW_SLIDES = 40
SAMPLING_SECONDS = 0.05
PATCH_PIXELS = 256
# A network's memory is that of its longest bag, which one short epoch and the predictions after it show.
SHORT_TRAINING = {"max_epochs": 1, "max_instances": 500, "learning_rate": 0.001, "refit": False}
NETWORKS = ("abmil", "clam", "dsmil", "transmil", "dtfd")

Figures = dict[str, float]


def slides(n_slides: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Slides with `size` instances on average. Every second one has a few witnesses."""
    fixed = np.random.default_rng(0)
    rotation = np.linalg.qr(fixed.normal(size=(N_FEATURES, DIMENSIONS)))[0].T.astype(np.float32)
    noise = 0.15 * fixed.standard_normal((NOISE_ROWS, N_FEATURES), np.float32)
    rng = np.random.default_rng([seed, 2])
    for points in make_slides(STRUCTURES["rare witnesses"], n_slides, size, seed, n_features=DIMENSIONS)[0]:
        bag = noise[rng.integers(NOISE_ROWS, size=len(points))]
        bag += points @ rotation
        yield bag


def write_study(folder: Path, n_slides: int, size: int) -> None:
    """One HDF5 file of features and coordinates a slide. labels.csv comes last, and so marks a complete study."""
    if (folder / "labels.csv").exists():
        return
    (folder / "slides").mkdir(exist_ok=True)
    rows = []
    for number, bag in enumerate(slides(n_slides, size, seed=0)):
        name = f"slide_{number:05}"
        grid = np.divmod(np.arange(len(bag)), int(np.sqrt(len(bag))))
        with h5py.File(folder / "slides" / f"{name}.h5", "w") as file:
            file["features"] = bag
            file["coords"] = PATCH_PIXELS * np.column_stack(grid)
        rows.append((name, number % 2))
    write_csv(folder / "labels.csv", ["slide_id", "label"], rows)


def read_slides(folder: Path) -> Iterator[np.ndarray]:
    """As a plain script would."""
    for path in sorted((folder / "slides").iterdir()):
        with h5py.File(path) as file:
            yield file["features"][:]


def time_reading(folder: Path) -> Figures:
    """The quicker of two readings, as the first may have to fill the cache."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        n_bytes = sum(bag.nbytes for bag in read_slides(folder))
        seconds.append(time.perf_counter() - start)
    return {"seconds": min(seconds), "gb": n_bytes / 1e9}


def settings_of(method: str) -> dict[str, object]:
    return {f"method.{name}": value for name, value in SHORT_TRAINING.items() if method in NETWORKS}


def fit_arrays(bags: list[np.ndarray], method: str) -> Model:
    """What `task=fit` does, on slides in memory."""
    data = Dataset(bags, np.arange(len(bags)) % 2, np.arange(len(bags)))
    ((job, chosen),) = Settings(settings_of(method)).build_jobs(data, method)
    return fit_model(data, chosen, job.build_protocol(chosen))


def compile_code(methods: Sequence[str]) -> None:
    """Fit the fewest slides that are streamed, so that no timed command has to compile anything."""
    bags = list(slides(12, 1400, seed=2))
    with warnings.catch_warnings(action="ignore"):  # that so few teach a method little
        for method in methods:
            fit_arrays(bags, method)


def watch(command: Sequence[str], folder: Path) -> Figures:
    """A command's seconds, and the peak of its private memory: the resident bytes that no file backs."""
    start = time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, *command], cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(SAMPLING_SECONDS)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
    return {"seconds": time.perf_counter() - start, "gb": peak / 1e9}


def milbench(folder: Path, method: str, *words: str) -> Figures:
    study = ["dataset=file", "dataset.path=slides", "dataset.labels=labels.csv", f"model={method}.mil", "n_jobs=1"]
    settings = [f"++{key}={value}" for key, value in settings_of(method).items()]
    return watch([str(ROOT / "run.py"), *study, f"method={method}", *settings, *words], folder)


def evaluate(folder: Path, method: str, n_slides: int) -> Figures:
    """One fold, which trains on half the slides and tests on the rest."""
    with tempfile.TemporaryDirectory(dir=folder) as results:
        fold = ["cv.repeats=1", "cv.folds=null", f"cv.train_per_class={n_slides // 4}"]
        return milbench(folder, method, *fold, f"results_dir={Path(results).name}")


def fit_in_memory(folder: Path, method: str) -> Figures:
    """In a process of its own, as the fit from disk is. The time to load the arrays does not count."""
    figures = watch([str(Path(__file__).resolve()), "--in-memory", method], folder)
    return {"seconds": figures["seconds"] - float((folder / "loading").read_text())}


def load_and_fit(method: str) -> None:
    configure_allocator()  # as the command line does
    start = time.perf_counter()
    bags = list(read_slides(Path.cwd()))
    write_text(Path("loading"), str(time.perf_counter() - start))
    mil.save_model(fit_arrays(bags, method), f"{method}_in_memory.mil")


def compare_labels(folder: Path, method: str) -> Figures:
    """On new slides: how many get the same label from both models, and the accuracy of the one fitted from disk."""
    bags = list(slides(NEW_SLIDES, 1000, seed=1))
    from_disk = mil.load_model(folder / f"{method}.mil").predict(bags)
    from_memory = mil.load_model(folder / f"{method}_in_memory.mil").predict(bags)
    return {"same": int(np.sum(from_disk == from_memory)), "accuracy": np.mean(from_disk == np.arange(NEW_SLIDES) % 2)}


class Measurements:
    """Each step's figures, which are kept beside the study as soon as they are known."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, step: str) -> bool:
        return self._path(step).exists()

    def __getitem__(self, step: str) -> Figures:
        return json.loads(self._path(step).read_text())

    def take(self, steps: Mapping[str, Callable[[], Figures]]) -> None:
        """Run the steps that are still missing, two at a time."""

        def run(step: str) -> None:
            write_text(self._path(step), json.dumps(steps[step]()))
            print(f"{step}: {self[step]}", file=sys.stderr, flush=True)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, [step for step in steps if step not in self]))

    def methods(self) -> list[str]:
        """Those that are complete."""
        return sorted(path.stem.removeprefix("labels ") for path in self.folder.glob("labels *.json"))

    def _path(self, step: str) -> Path:
        return self.folder / f"{step}.json"


def measure(folder: Path, methods: Sequence[str], n_slides: int, size: int) -> Measurements:
    known = Measurements(folder)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write_study, folder, n_slides, size)
        compile_code([method for method in methods if f"fit {method}" not in known])
        writing.result()
    known.take({"reading": partial(time_reading, folder)})
    for method in methods:
        from_disk = partial(milbench, folder, method, "task=fit")
        known.take({f"fit {method}": from_disk, f"memory {method}": partial(fit_in_memory, folder, method)})
    untimed = {f"evaluate {method}": partial(evaluate, folder, method, n_slides) for method in reversed(methods)}
    for method in reversed(methods):
        words = ("task=predict", f"output={method}.csv", "heatmaps=1")
        untimed[f"predict {method}"] = partial(milbench, folder, method, *words)
    known.take(untimed)
    for method in methods:
        known.take({f"labels {method}": partial(compare_labels, folder, method)})
    return known


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def table_row(known: Measurements, method: str) -> str:
    peaks = [known[f"{task} {method}"]["gb"] for task in ("evaluate", "fit", "predict")]
    from_disk = known[f"fit {method}"]["seconds"]
    from_memory = known[f"memory {method}"]["seconds"]
    labels = known[f"labels {method}"]
    cells = [
        f"`{method}`, one short epoch" if method in NETWORKS else f"`{method}`",
        *(f"{peak:.2f}" for peak in peaks),
        f"{from_disk:.1f}",
        f"{from_memory:.1f}",
        f"{from_disk / from_memory:.2f}",
        f"{labels['same']} of {NEW_SLIDES}",
        f"{100 * labels['accuracy']:.0f} %",
        verdict(max(peaks) < MOST_GB and from_disk <= MOST_RATIO * from_memory and labels["same"] == NEW_SLIDES),
    ]
    return f"| {' | '.join(cells)} |"


def report(known: Measurements, n_slides: int, size: int) -> Iterator[str]:
    reading = known["reading"]
    yield (
        f"{n_slides} made-up slides of {size:,} x {N_FEATURES:,} float32 on average, with rare witnesses: "
        f"{reading['gb']:.1f} GB of HDF5 files, in the system's cache.\n"
    )
    yield (
        "| method | evaluate, GB | fit, GB | predict, GB | fit from disk, s | fit in memory, s | ratio "
        "| same labels | accuracy | target |"
    )
    yield "|---|--:|--:|--:|--:|--:|--:|--:|--:|---|"
    for method in known.methods():
        yield table_row(known, method)
    yield (
        f"\nGB is the command's peak private memory, sampled every {SAMPLING_SECONDS} s. The evaluation trains on half "
        "the slides and tests on the rest. The fit from disk is the whole of `task=fit`. The fit in memory is a "
        "process that runs beside it on arrays, less the time to load those. Labels and accuracy are of "
        f"{NEW_SLIDES} new slides. The target: under {MOST_GB:g} GB, a ratio of at most {MOST_RATIO}, and the same "
        "labels."
    )
    if "fit softpool" in known:
        ratio = known["fit softpool"]["seconds"] / (EPOCHS * reading["seconds"])
        yield (
            f"\nReading every file with h5py takes {reading['seconds']:.1f} s. The whole of `task=fit` with `softpool` "
            f"takes {ratio:.1f} times as long as one such reading for each of its {EPOCHS} epochs. The target is "
            f"{MOST_READINGS:g}: {verdict(ratio <= MOST_READINGS)}."
        )
    yield f"\nHardware: {hardware()}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["pooled", "softpool"])
    parser.add_argument("--gb", type=float, default=FULL_GB, help="the study's size; a smaller one is only printed")
    parser.add_argument("--instances", type=int, default=10_000, help="in a slide, on average")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()), help="where the study goes")
    parser.add_argument("--keep", action="store_true", help="keep the study, so that a later call adds its methods")
    parser.add_argument("--output", type=Path, default=ROOT / "results/benchmarks/disk.md", metavar="FILE")
    parser.add_argument("--in-memory", metavar="METHOD", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.in_memory:
        load_and_fit(args.in_memory)
        return
    n_slides = int(np.ceil(args.gb * 1e9 / (4 * N_FEATURES * args.instances)))
    if n_slides < 12:
        parser.error(f"that is only {n_slides} slides, and 12 are needed. Lower --instances.")
    folder = args.folder.resolve() / f"milbench-study-{n_slides}x{args.instances}"
    folder.mkdir(parents=True, exist_ok=True)
    known = measure(folder, args.methods, n_slides, args.instances)
    text = "\n".join(report(known, n_slides, args.instances))
    print(text)
    if args.gb >= FULL_GB:
        write_text(args.output, text + "\n")
    if not args.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
