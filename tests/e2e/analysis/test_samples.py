"""What pathprof says of public TPU and GPU traces, and of built ones whose answer is known."""

import random

import pytest
from breakdown import KINDS, breakdown, device_ops
from harness import ask_pathprof
from standins.xspace import make_gpu_xspace

GPU_SAMPLES = ["gpu_jax_te_fused_attn", "mi300_jax08_conv"]


def assert_devices_agree(summary, path):
    expected = {name: breakdown(ops) for name, ops in device_ops(path).items()}
    assert [device["name"] for device in summary["devices"]] == list(expected)
    for device in summary["devices"]:
        ours = {kind: device[f"{kind}_ms"] for kind in KINDS}
        assert ours == pytest.approx(expected[device["name"]], abs=1e-4)
    parts = [summary["breakdown"][f"{kind}_ms"] for kind in [*KINDS, "idle"]]
    assert sum(parts) == pytest.approx(summary["breakdown"]["total_ms"], abs=1e-5)


@pytest.mark.parametrize("name", [*GPU_SAMPLES, "tpu_v6e_inference"])
def test_a_second_decoder_agrees_with_the_breakdown_of_a_sample(samples, name):
    path = samples / f"xplanes/{name}.xplane.pb"
    summary = ask_pathprof("summary", path)

    assert_devices_agree(summary, path)
    assert summary["breakdown"]["total_ms"] == summary["steps"]["mean_ms"]


@pytest.mark.parametrize("seed", range(3))
def test_a_second_decoder_agrees_on_streams_that_overlap_at_random(tmp_path, seed):
    dice, names = random.Random(seed), ["gemm", "ncclDevKernel_AllReduce", "MemcpyH2D"]
    streams = [
        [(dice.choice(names), start + dice.random(), dice.random()) for start in range(0, 200, 2)]
        for _ in range(4)
    ]
    path = tmp_path / "worker.xplane.pb"
    path.write_bytes(make_gpu_xspace(streams))

    assert_devices_agree(ask_pathprof("summary", path), path)


def test_the_tpu_sample_waits_for_copies(samples):
    summary = ask_pathprof("summary", samples / "xplanes/tpu_v6e_inference.xplane.pb")

    assert summary["findings"][0]["code"] == "copy_bound"
    assert summary["findings"][0]["percent"] == pytest.approx(97, abs=1)
    assert summary["verdict"].startswith("A step takes 784 ms. The devices spend 97%")
    assert sum(finding["percent"] or 0 for finding in summary["findings"]) <= 100
    assert not [row for row in summary["idle"] if row["name"].startswith("compiling")]
    assert summary["memory"]["peak_bytes"] == 16106341504


@pytest.mark.parametrize(
    ("name", "categories"),
    [(GPU_SAMPLES[0], ["attention", "attention"]), (GPU_SAMPLES[1], ["formatting", "convolution"])],
)
def test_a_gpu_sample_has_steps_and_its_main_ops_a_line(samples, name, categories):
    summary = ask_pathprof("summary", samples / f"xplanes/{name}.xplane.pb")

    assert summary["steps"]["count"] in (4, 5)
    assert [op["category"] for op in summary["top_ops"][:2]] == categories
    assert all(op["source"].startswith("/workspace/") for op in summary["top_ops"][:2])


def test_gpus_that_hardly_compute_are_not_told_to_overlap_that(samples):
    summary = ask_pathprof("summary", samples / "xplanes/mi300_jax08_conv.xplane.pb")
    (finding,) = (finding for finding in summary["findings"] if finding["percent"])
    idle = summary["breakdown"]["idle_ms"] / summary["breakdown"]["total_ms"]

    assert finding["code"] == "host_bound"
    assert finding["percent"] == pytest.approx(100 * idle, abs=2)
