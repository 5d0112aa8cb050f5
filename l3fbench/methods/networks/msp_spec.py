"""The description and recipes of MSP."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "msp",
    build="msp:MSP",
    infer="msp:restore_field",
    label="MSP",
    summary="Amplifies the field, then refines it from rows, columns and neighbourhoods of views.",
    citation="wang2023msp",
    fidelity="faithful",
    departures="The authors released no training code; the recipe is that of a public rewrite.",
    takes="field",
    multiple=2,
    checkpoint_views=(5, 5),
    quick=QUICK.with_changes(steps=400, patch=24, batch=1),
    # From biubiubiiu/MSP, a rewrite: the authors released no training code.
    paper=PAPER.with_changes(
        steps=180_000, patch=128, batch=1, schedule="cosine", min_learning_rate=1e-6, ssim_weight=1.0
    ),
)
