# mine/from_torchmil.py
import torchmil.models


class ABMIL(torchmil.models.ABMIL):
    def __init__(self, n_features, n_outputs):
        super().__init__(in_shape=(n_features,), gated=True)
