"""`mmio run` on ResNet-50's tasks against a plain NumPy ResNet-50 with the same weights. It needs the corpus."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.baselines import resnet
from benchmarks.harness import MMIO, report, run_command, scale_argument
from workbench.analysis.ane.layers.graph import find_layers
from workbench.api.run import load
from workbench.core.run import RunData

_NETWORKS = Path(__file__).resolve().parents[2] / "shared" / "corpus" / "networks"


def weights_by_layer(run: RunData, weights: Mapping[str, resnet.Array]) -> dict[str, resnet.Array]:
    """The plain network's weights under the run's layer numbers. Its inputs and its size tell each layer."""
    layers, named = find_layers(run).layers, {}
    numbers: dict[str, int] = {}
    for node in resnet.architecture():
        inputs = {numbers[name] for name in node.inputs if name != "image"}
        (numbers[node.name],) = (
            layer.number
            for layer in layers
            if set(layer.inputs) == inputs and layer.out_shape
            if not node.shape
            or node.shape[0] in (layer.out_shape.channels, layer.out_shape.width * (node.name == "fc"))
        )
        for part in ("weights", "bias") if node.shape else ():
            named[f"layer{numbers[node.name]}.{part}"] = weights[f"{node.name}.{part}"]
    return named


def main() -> None:
    repeats = max(round(5 * scale_argument(__doc__)), 1)
    if not _NETWORKS.is_dir():
        report("ResNet-50", "not run: the corpus is not beside the project")
        return
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for both sides
    weights = resnet.random_weights()
    with tempfile.TemporaryDirectory() as name:
        image, plain, logits, ours, out = (Path(name, each) for each in ("x.npy", "a.npz", "y.npy", "b.npz", "y.npz"))
        np.save(image, np.random.default_rng(1).standard_normal((1, 3, 224, 224)).astype(np.float16))
        np.savez(plain, allow_pickle=False, **weights)
        baseline = run_command([sys.executable, resnet.__file__, plain, image, logits], repeats)
        report("Plain NumPy ResNet-50", f"{baseline.seconds:.2f} s, {baseline.peak_mb:.0f} MB")
        expected = np.load(logits)
        for chip in ("h13", "h16"):
            program = _NETWORKS / chip / "resnet50_224.bin"
            np.savez(ours, allow_pickle=False, **weights_by_layer(load(program, chip), weights))
            options = ["--chip", chip, "--input", str(image), "--weights", str(ours), "-o", str(out), "--force"]
            measured = run_command([MMIO, "run", program, *options], repeats)
            (result,) = np.load(out).values()
            ratio, peak = measured.seconds / baseline.seconds, measured.peak_mb
            error = float(np.abs(result.ravel() - expected).max() / np.sqrt(np.mean(expected**2)))
            report(f"mmio run, {chip}: time", f"{measured.seconds:.2f} s, {ratio:.1f} times", "5 times", ratio <= 5)
            report(f"mmio run, {chip}: peak memory", f"{peak:.0f} MB", "2 GB", peak < 2000)
            report(f"mmio run, {chip}: worst error, of the logits' rms", f"{error:.2%}", "1%", error <= 0.01)


if __name__ == "__main__":
    main()
