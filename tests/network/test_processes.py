import os
import socket
import subprocess
import sys

import distributed_job
import pytest
import torch


def test_two_processes_share_the_work_and_equal_one(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, *launch, distributed_job.__file__, tmp_path], check=True, env=os.environ | loopback)
    alone = distributed_job.job(None)
    for rank in range(2):
        shared = torch.load(tmp_path / f"rank{rank}.pt")
        torch.testing.assert_close(shared["hidden"], alone["hidden"], atol=1e-4, rtol=1e-4)
        assert shared["summary"] == pytest.approx(alone["summary"], abs=1e-4)
        assert shared["extracted"] < 0.6 * alone["extracted"]
        assert shared["scored"] < 0.6 * alone["scored"]
