"""The built-in networks of `NeuralMIL`. Each has the same interface as a custom module.

`X` is (bags, instances, features), and `mask` is (bags, instances).
"""

from mil.methods.neural.modules.abmil import ABMIL
from mil.methods.neural.modules.clam import CLAM
from mil.methods.neural.modules.dsmil import DSMIL
from mil.methods.neural.modules.dtfd import DTFD
from mil.methods.neural.modules.transmil import TransMIL

BUILTIN_MODULES = {"abmil": ABMIL, "clam": CLAM, "dsmil": DSMIL, "transmil": TransMIL, "dtfd": DTFD}
