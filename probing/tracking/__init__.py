"""Weights & Biases runs for jobs and reports. With `logger=none`, wandb is never imported."""

from probing.tracking.job import track_job
from probing.tracking.report import track_report
from probing.tracking.runs import LoggerSpec, check_login

__all__ = ["LoggerSpec", "check_login", "track_job", "track_report"]
