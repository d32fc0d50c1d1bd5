"""Runs in processes of their own, which are stopped, killed and started again."""

import json
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.training.run import train
from tests.conftest import ROOT, SMALL, as_flags, finish, start


@pytest.fixture
def settings(drawings):
    return SMALL | {"dataset": str(drawings), "episodes": 300, "val_every": 10, "distort": 1}


def wait_for_episode(episode, folder, *processes):
    deadline = time.monotonic() + 200
    while not any(row["episode"] >= episode for row in folder.history()):
        for process in processes:
            assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_run_that_is_stopped_and_killed_ends_like_one_left_alone(settings, tmp_path):
    folder = RunFolder(tmp_path / "run")
    settings["episodes"] = 200
    stops = [(0, signal.SIGKILL), (20, signal.SIGINT), (50, signal.SIGKILL), (80, signal.SIGTERM)]
    for episode, number in stops:
        process = start("train", f"--run_dir={folder.path}", *as_flags(settings))
        wait_for_episode(episode, folder, process)
        time.sleep(episode / 4000)
        process.send_signal(number)
        stopped = finish(process)
        if number != signal.SIGKILL:
            with np.load(folder.checkpoint) as saved:
                position = json.loads(str(saved["position"]))["episode"]
            assert stopped.status == 128 + number
            assert f"saved at episode {position}" in stopped.err
    assert train(folder.path, settings) == train(tmp_path / "alone", settings)
    alone = RunFolder(tmp_path / "alone")
    np.testing.assert_equal(folder.weights(), alone.weights())
    assert [row | {"seconds": 0} for row in folder.history()] == [
        row | {"seconds": 0} for row in alone.history()
    ]


TWO_DEVICES = """
import json, os, sys
import fewshot_tf, tensorflow as tf
cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from fewshot_tf.formats import run_folder
from fewshot_tf.networks.blocks import ConvNorm
from fewshot_tf.training import cluster, run

folder, settings = sys.argv[1], json.loads(sys.argv[2])
run_folder.RunFolder.finish = lambda *_: None  # Keeps the checkpoint.
two = cluster.Cluster(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
os.environ["FEWSHOT_XLA"] = "1"  # As on GPUs.
run.train(f"{folder}/statistics", settings | {"tasks": 1}, two)
del os.environ["FEWSHOT_XLA"]
# Each replica normalises its own batch, so for equal updates the statistics are held fixed.
call = ConvNorm.call
ConvNorm.call = lambda self, inputs, training=False: call(self, inputs, False)
run.train(f"{folder}/two", settings | {"tasks": 1}, two)
run.train(f"{folder}/one", settings | {"tasks": 2})
"""


def test_two_devices_update_like_one_with_the_same_tasks(settings, tmp_path):
    settings |= {"episodes": 3, "precision": "float32", "schedule": "constant"}
    subprocess.run(
        [sys.executable, "-c", TWO_DEVICES, tmp_path, json.dumps(settings)], cwd=ROOT, check=True
    )
    one, two, real = (
        dict(np.load(tmp_path / name / "checkpoint.npz")) for name in ("one", "two", "statistics")
    )
    for name in one.keys() - {"position"}:  # Adam's moments among them, which are the gradients.
        assert np.linalg.norm(two[name] - one[name]) <= 1e-3 * np.linalg.norm(one[name]), name
    assert np.abs(real["backbone/block1/mean"]).max() > 0


def start_workers(folders, settings):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    return [
        start(
            "train",
            f"--run_dir={folder}",
            *as_flags(settings),
            env={
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": i}}
                )
            },
        )
        for i, folder in enumerate(folders)
    ]


def test_two_workers_train_one_model_and_survive_the_loss_of_one(settings, tmp_path):
    folders = tmp_path / "chief", tmp_path / "other"  # They share no disk.
    chief, other = start_workers(folders, settings)
    try:
        wait_for_episode(40, RunFolder(folders[0]), chief, other)
        other.kill()
        bereft = finish(chief)
    finally:
        other.kill()
        chief.kill()
    assert (bereft.status, "Traceback" in bereft.err) == (1, False), bereft.err
    assert "Start the job again" in bereft.err
    chief, other = map(finish, start_workers(folders, settings))
    assert (chief.status, other.status) == (0, 0), chief.err + other.err
    assert "2 replicas" in chief.err
    assert "Resuming at episode" in other.err
    assert ("Test accuracy" in chief.out, other.out) == (True, "")
    assert not folders[1].exists()
    history = RunFolder(folders[0]).history()
    assert [row["episode"] for row in history] == list(range(0, 301, 10))
    assert history[-1]["val_accuracy"] > history[0]["val_accuracy"] + 0.1
