"""The only place that imports OpenVINO, so that its telemetry never starts."""

import sys

# Importing OpenVINO sends a usage event unless its telemetry package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino
from openvino import opset15 as ops

__all__ = ["openvino", "ops"]
