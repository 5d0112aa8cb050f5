"""The description and recipes of Retinexformer."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "retinexformer",
    build="retinexformer:Retinexformer",
    infer="retinexformer:restore_field",
    label="Retinexformer",
    summary="Lights each view up, then restores it with a U-net of attention between channels.",
    citation="cai2023retinexformer",
    fidelity="faithful",
    departures="Its authors' optional scaling to the reference's mean is the +matched protocol here.",
    multiple=4,
    quick=QUICK.with_changes(steps=300, patch=32, batch=3, learning_rate=1e-3, mixup=0.0),
    paper=PAPER.with_changes(
        steps=150_000,
        patch=128,
        batch=8,
        learning_rate=2e-4,
        schedule="authors",
        gradient_clip=0.01,
        mixup=1.2,
    ),
)
