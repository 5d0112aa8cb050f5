"""Speed benchmarks: each stage is timed against a straightforward implementation of the same computation."""

# The stage that runs only if it is given the checkout of another release.
RELEASES = "releases"
# Each stage's function in this package. They are named as text, so that `--help` imports none of them.
STAGES = {
    "loading": "pipeline:loading_cases",
    "metrics": "pipeline:metric_cases",
    "depth": "pipeline:depth_cases",
    "lime": "methods:lime_cases",
    "l3fnet": "methods:l3fnet_cases",
    "cnn4d": "methods:cnn4d_cases",
    "networks": "methods:network_cases",
    "overlap": "commands:overlap_cases",
    "score": "commands:score_cases",
    "batches": "pipeline:batch_cases",
    "scaling": "scaling:growth_rows",
    RELEASES: "commands:release_cases",
}
