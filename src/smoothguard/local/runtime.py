"""The only place that imports OpenVINO, so that its telemetry never starts."""

import sys
from typing import Any

# Importing OpenVINO sends a usage event unless its telemetry package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino import opset15 as ops  # noqa: E402
from openvino._offline_transformations import paged_attention_transformation as use_paged_attention  # noqa: E402

__all__ = ["genai", "openvino", "ops", "use_paged_attention"]


def genai() -> Any:
    """The library that reads GGUF files and their tokenizers, which the screen has no use for."""
    import openvino_genai

    return openvino_genai
