"""The states of jobs and studies."""

from enum import StrEnum


class State(StrEnum):
    """How far a job or a study has come. A study is in the first that any of its parts is in."""

    FAILED = "failed"
    RUNNING = "running"
    QUEUED = "queued"
    RECEIVING = "receiving"
    WAITING = "waiting"
    DECLINED = "declined"
    REPORTED = "reported"
    IGNORED = "ignored"
