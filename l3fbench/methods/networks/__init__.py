"""The built-in networks. Each has its model in NAME.py, and its description and recipes in NAME_spec.py."""

from importlib import import_module

from l3fbench.methods.spec import Method

# In the order of lists and tables.
_NAMES = (
    *("l3fnet", "l3fnet_gamma", "pseudo_l3fnet", "resnet", "cnn4d"),
    *("sid", "sgn", "did", "retinexnet", "llnet", "retinexformer", "zero_dce", "iat"),
    *("msp", "pfinet", "dcunet", "lrt"),
)
NETWORKS: tuple[Method, ...] = tuple(import_module(f"{__name__}.{name}_spec").SPEC for name in _NAMES)
