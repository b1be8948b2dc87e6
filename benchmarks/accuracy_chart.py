"""Error against throughput, for fastps and the published networks."""

import timeit

import matplotlib.pyplot as plt
import torch

from benchmarks.bench_networks import cnn_ps, ps_fcn, reconstruction

# Mean angular error on DiLiGenT's ball, cat and harvest.
PUBLISHED = {
    10: {"PS-FCN": 10.5, "CNN-PS": 13.5, "Mosaic paper": 10.0, "PX-Net": 8.30, "PS-Transformer": 7.67},
    96: {"PS-FCN": 8.28, "CNN-PS": 6.86, "PX-Net": 6.51},
}
CPU = torch.device("cpu")


def rate(call, pixels):
    return pixels / min(timeit.repeat(call, number=1, repeat=4))


def peer_rates(lights):
    precisions = torch.bfloat16, torch.float32
    return {
        "PS-FCN": max(rate(*ps_fcn(dtype, CPU, lights)) for dtype in precisions),
        "CNN-PS": max(rate(*cnn_ps(dtype, CPU)) for dtype in precisions)
        / 10,  # its errors take ten rotations
    }


def draw_chart(errors, path):
    """`errors[lights][method]` are the measured errors; the rates are measured here."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for panel, (lights, measured) in zip(panels, errors.items(), strict=True):
        side = 1024 if lights == 10 else 512
        ours = {
            name: (rate(*reconstruction(name, lights, side, CPU)), error) for name, error in measured.items()
        }
        peers = {name: (speed, PUBLISHED[lights][name]) for name, speed in peer_rates(lights).items()}
        kinds = [(ours, "tab:blue", "both measured"), (peers, "tab:orange", "error published, layers timed")]
        for points, colour, label in kinds:
            panel.scatter(*zip(*points.values(), strict=True), color=colour, label=label, zorder=3)
            for name, point in points.items():
                panel.annotate(name, point, (0, 5), textcoords="offset points", ha="center")
        for name in sorted(PUBLISHED[lights].keys() - peers.keys()):
            line = panel.axhline(PUBLISHED[lights][name], color="grey", linestyle=":")
            panel.text(8e8, PUBLISHED[lights][name] + 0.08, name, color="grey", ha="right")
        line.set_label("error published, not timed")
        panel.set(
            xscale="log", xlim=(3e2, 1e9), ylim=(5, 16.5), title=f"{lights} lights", xlabel="pixels a second"
        )
    panels[0].set_ylabel("mean angular error, degrees")
    panels[1].legend(loc="upper left", frameon=False)
    figure.savefig(path, metadata={"Date": None})
