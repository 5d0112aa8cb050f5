"""The description and recipes of IAT."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "iat",
    build="iat:IAT",
    infer="iat:restore_field",
    label="IAT",
    summary="A local factor and offset for each pixel, then one colour matrix and gamma for each view.",
    citation="cui2022iat",
    fidelity="faithful",
    departures="The LOL-v1 model. Its second phase trains on squares of 400 px in place of whole images; the "
    "first phase's 256 px, and the start of the global branch as the identity, are ours.",
    quick=QUICK.with_changes(steps=600, patch=32, learning_rate=4e-3, pretraining_share=0.0),
    # 600 epochs of LOL-v1's 485 pairs.
    paper=PAPER.with_changes(
        steps=36_600, patch=400, batch=8, schedule="authors", weight_decay=1e-4, pretraining_share=1 / 3
    ),
)
