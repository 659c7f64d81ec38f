"""Decides from headers and requests what to run, wait for, decline or ignore."""

from inference.routing.decision import Action, ArrivalTiming, Decision
from inference.routing.requests import (
    Requests,
    known_tracers,
    parse_requests,
    request_for_title,
    titles,
)
from inference.routing.router import route_study
from inference.routing.settings import RoutingSettings

__all__ = [
    "Action",
    "ArrivalTiming",
    "Decision",
    "Requests",
    "RoutingSettings",
    "known_tracers",
    "parse_requests",
    "request_for_title",
    "route_study",
    "titles",
]
