"""Multiple-instance learning: scikit-learn classifiers over bags, benchmark data, and a harness.

A bag is a 2-D array of shape (instances, features), and has one label. `mil.data` loads benchmarks and reads files,
`mil.compare` cross-validates methods, `mil.fit` returns a final model, and `mil.theory` has the bounds behind
SVR-SVM. Names are imported lazily, so that `import mil` is fast and loads no numerical library.

Examples
--------
>>> import mil
>>> data = mil.data.load("synthetic", n_bags=40, witness_rate=1)
>>> model = mil.SVRSVM().fit(data.bags, data.y)
>>> model.score(data.bags, data.y) > 0.9
True
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"


_MODULES = {
    "ALPSVM": "mil.methods.instance_svm.alpsvm",
    "ALSVM": "mil.methods.instance_svm.alsvm",
    "AWSVM": "mil.methods.instance_svm.awsvm",
    "AttentionMIL": "mil.methods.neural.attention",
    "BLRT": "mil.methods.trees.blrt",
    "BagClassifier": "mil.methods.base.classifier",
    "BagEnsemble": "mil.methods.ensemble.classifier",
    "BagEnsembleRegressor": "mil.methods.ensemble.outcomes",
    "BagEnsembleSurvival": "mil.methods.ensemble.outcomes",
    "BoostedPoolClassifier": "mil.methods.trees.boosted_pool",
    "BagForest": "mil.methods.trees.forests",
    "BagMISVM": "mil.methods.instance_svm.bag_misvm",
    "BagScaler": "mil.preprocessing",
    "BagSize": "mil.methods.bag_level.bag_size",
    "BinaryRelevance": "mil.methods.multioutput",
    "CHFD": "mil.methods.convex_hull.chfd",
    "CalibratedClassifier": "mil.methods.ensemble.calibrated",
    "ChanceWarning": "mil.exceptions",
    "CitationKNN": "mil.methods.bag_level.citation_knn",
    "Comparison": "mil.api.comparison",
    "ConstantModelWarning": "mil.exceptions",
    "DataError": "mil.exceptions",
    "DataWarning": "mil.exceptions",
    "DiverseDensity": "mil.methods.diverse_density.dd",
    "ECSVM": "mil.methods.diverse_density.ecsvm",
    "EMDD": "mil.methods.diverse_density.emdd",
    "EMDKernelSVM": "mil.methods.bag_level.emd",
    "HeldOutClassifier": "mil.methods.base.held_out",
    "InputError": "mil.exceptions",
    "InstanceClassifier": "mil.methods.base.instance",
    "InstanceForest": "mil.methods.trees.forests",
    "InstanceMISVM": "mil.methods.instance_svm.misvm",
    "InstanceTransformer": "mil.methods.base.pipeline",
    "KISVM": "mil.methods.instance_svm.kisvm",
    "LinearProbeClassifier": "mil.methods.bag_level.linear_probe",
    "LinearProbeRegressor": "mil.methods.bag_level.linear_probe",
    "LinearProbeSurvival": "mil.methods.bag_level.linear_probe",
    "MICA": "mil.methods.convex_hull.mica",
    "MIFV": "mil.methods.bag_level.mifv",
    "MIGraph": "mil.methods.bag_level.migraph",
    "MIKernelSVM": "mil.methods.bag_level.mikernel",
    "MILES": "mil.methods.bag_level.miles",
    "MINet": "mil.methods.neural.minet",
    "MInD": "mil.methods.bag_level.mind",
    "MaxNorm": "mil.methods.bag_level.max_norm",
    "NeuralMIL": "mil.methods.neural.neural_mil",
    "OneVsRest": "mil.methods.multioutput",
    "NeuralMILMultilabel": "mil.methods.neural.outcomes",
    "NeuralMILRegressor": "mil.methods.neural.outcomes",
    "NeuralMILSurvival": "mil.methods.neural.outcomes",
    "PooledClassifier": "mil.methods.bag_level.pooled",
    "PooledRegressor": "mil.methods.bag_level.pooled",
    "PooledSurvival": "mil.methods.bag_level.pooled",
    "SVRSVM": "mil.methods.svrsvm.svrsvm",
    "SVRSVMPlus": "mil.methods.svrsvm.svrsvm_plus",
    "ShortcutWarning": "mil.exceptions",
    "SingleInstanceClassifier": "mil.methods.instance_svm.sil",
    "SoftPoolClassifier": "mil.methods.softpool.estimators",
    "SoftPoolRegressor": "mil.methods.softpool.estimators",
    "SoftPoolSurvival": "mil.methods.softpool.estimators",
    "SlideOptions": "mil.report.witnesses.options",
    "compare": "mil.api.comparing",
    "describe": "mil.report.description.facts",
    "evidence_confidence": "mil.methods.diverse_density.evidence",
    "export_witnesses": "mil.api.witnesses",
    "fit": "mil.api.fitting",
    "heat_maps": "mil.api.witnesses",
    "load_model": "mil.persistence.file",
    "permutation_importance": "mil.api.importance",
    "reference_results": "mil.report.results.frames",
    "save_model": "mil.persistence.file",
    "select_evidence": "mil.methods.diverse_density.evidence",
}
_SUBMODULES = ("data", "evaluation", "theory")

__all__ = [*_MODULES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    if name in _SUBMODULES:
        return import_module(f"mil.{name}")
    raise AttributeError(f"module 'mil' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
