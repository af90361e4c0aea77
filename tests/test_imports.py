"""Import times and the direction of dependencies between subpackages."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import mil
from mil.cli import main

PACKAGE = Path(mil.__file__).parent
# A module may import only its own subpackage and earlier layers. The longest matching prefix is its subpackage.
LAYERS = [
    ["exceptions"],
    ["utils"],
    ["bags", "migrations"],
    ["kernels", "preprocessing", "theory"],
    ["solvers", "model_selection", "data"],
    ["objectives"],
    ["base"],
    ["methods"],
    ["evaluation"],
    ["persistence"],
    ["report"],
    ["api"],
    ["cli"],
]
LAYER_INDEX = {subpackage: index for index, subpackages in enumerate(LAYERS) for subpackage in subpackages}
MODEL_MIGRATIONS = ("mil.migrations.models", "mil.migrations.estimators", "mil.migrations.scikit_learn")


def run_and_list_modules(code, directory=None):
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=directory)
    assert process.returncode == 0, process.stderr
    return process.stdout, set(process.stdout.splitlines()[-1].split())


@cache
def find_imports():
    """Return the qualified names that each module imports, including inside functions."""
    imports = {}
    for path in PACKAGE.rglob("*.py"):
        names = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
        imports[".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)] = names
    return imports


def list_internal_imports():
    """Return pairs of an importing module and an imported name, each split after `mil`."""
    pairs = [(module, name) for module, names in find_imports().items() for name in names if name.startswith("mil.")]
    return [(split_name(module), split_name(name)) for module, name in pairs if module != "mil.__init__"]


def split_name(name):
    """Model migrations build estimators, so they belong to the persistence layer."""
    return ["persistence", name] if name.startswith(MODEL_MIGRATIONS) else name.split(".")[1:]


def test_import_mil_loads_no_heavy_library():
    assert not {"hydra", "matplotlib", "sklearn", "numba", "pandas"} & run_and_list_modules("import mil")[1]


def test_stored_run_prints_without_numerical_libraries(tmp_path, monkeypatch):
    arguments = ["milbench", "method.gamma=scale", "method.C=1", "cv.repeats=1", "cv.folds=2", "n_jobs=1"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", arguments)
    monkeypatch.setattr(sys, "path", list(sys.path))
    main()
    output, modules = run_and_list_modules(f"sys.argv = {arguments}\nfrom mil.cli import main\nmain()", tmp_path)
    assert "already stored" in output
    assert not {"sklearn", "numba", "matplotlib", "pandas"} & modules


def test_small_file_is_read_without_numba(tmp_path):
    (tmp_path / "bags.csv").write_text("bag,label,a\nu,0,0.5\nu,0,0.7\nv,1,0.1\nv,1,2.5\n")
    assert "numba" not in run_and_list_modules("import mil\nmil.data.read('bags.csv').checksum()", tmp_path)[1]


def test_imports_point_to_earlier_layers():
    pairs = list_internal_imports()
    assert [(a, b) for a, b in pairs if a[0] != b[0] and LAYER_INDEX[b[0]] >= LAYER_INDEX[a[0]]] == []


def test_every_subpackage_has_a_layer():
    assert {module.split(".")[1] for module in find_imports()} == {*LAYER_INDEX, "__init__"}


def test_harness_imports_no_method_family():
    harness = ("evaluation", "report", "api", "cli")
    imported = {b[1] for a, b in list_internal_imports() if a[0] in harness and b[0] == "methods"}
    assert imported <= {"base", "calibration", "multioutput"}


def test_method_family_imports_no_other_family():
    shared = ("base", "calibration", "multioutput")
    pairs = [(a, b) for a, b in list_internal_imports() if a[0] == b[0] == "methods" and a[1] != "ensemble"]
    crossing = {(".".join(a[1:]), b[1]) for a, b in pairs if b[1] not in (a[1], *shared)}
    assert crossing == {("svrsvm._shortlist", "softpool")}  # softpool ranks the instances for SVR-SVM+


def test_imports_have_no_cycle():
    imports = find_imports()
    graph = {
        module: {part for name in names for part in (name, name.rpartition(".")[0]) if part in imports}
        for module, names in imports.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError
    assert order.index("mil.bags.storage") < order.index("mil.bags.container")


def test_only_entry_points_import_hydra():
    modules = {module for module, names in find_imports().items() if any(n.startswith("hydra") for n in names)}
    assert modules == {"mil.cli.main", "mil.api.configs"}


def test_subpackages_are_imported_on_access():
    _, modules = run_and_list_modules("import mil; mil.evaluation.Protocol, mil.data.load, mil.theory")
    assert {"mil.evaluation", "mil.data", "mil.theory"} <= modules
