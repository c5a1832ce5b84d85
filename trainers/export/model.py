"""The ONNX model that a policy is exported as."""

from ..policies.policy import Policy
from .unity_model import to_onnx


def to_model(policy: Policy) -> bytes:
    return to_onnx(policy)
