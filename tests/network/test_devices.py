import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.__version__ < "2.10", reason="torch 2.9 cannot register a device from Python")
def test_the_main_job_leaves_no_tensor_on_the_cpu(tmp_path):
    job = Path(__file__).parents[1] / "device_job.py"
    subprocess.run([sys.executable, job, tmp_path], check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (tmp_path / "report.html").exists()
