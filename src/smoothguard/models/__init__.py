"""The one seam to a language model."""

from smoothguard.models.base import Call, Chunk, Finish, FunctionModel, Model, Purpose, Reply
from smoothguard.models.scripted import ScriptedModel

__all__ = ["Call", "Chunk", "Finish", "FunctionModel", "Model", "Purpose", "Reply", "ScriptedModel"]
