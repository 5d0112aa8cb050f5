"""The description and recipes of RetinexNet."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "retinexnet",
    build="retinexnet:RetinexNet",
    label="RetinexNet",
    summary="Splits each view into reflectance and illumination, and relights it.",
    citation="wei2018retinexnet",
    fidelity="faithful",
    departures="Like the released code, it omits the paper's BM3D step on the reflectance.",
    multiple=8,
    receptive_radius=40,
    floats_per_pixel=520,
    quick=QUICK.with_changes(
        steps=1200, learning_rate=5e-4, pretraining_share=0.0, freeze_decomposition=False
    ),
    paper=PAPER.with_changes(batch=16, learning_rate=1e-3, pretraining_share=0.5, freeze_decomposition=True),
)
