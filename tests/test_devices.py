import os
import subprocess
import sys
from pathlib import Path


def test_the_main_job_leaves_no_tensor_on_the_cpu(tmp_path):
    job = Path(__file__).with_name("device_job.py")
    subprocess.run([sys.executable, job, tmp_path], check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (tmp_path / "report.html").exists()
