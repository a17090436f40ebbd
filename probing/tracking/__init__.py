"""Weights & Biases runs for jobs and reports. With `logger=none`, wandb is never imported."""

from probing.tracking.job import track_job
from probing.tracking.options import LoggerSpec
from probing.tracking.report import track_report
from probing.tracking.runs import check_login

__all__ = ["LoggerSpec", "check_login", "track_job", "track_report"]
