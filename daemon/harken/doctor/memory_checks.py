"""The check of which search memory and the operation index use. It downloads nothing."""

from harken.config.memory import MemorySettings
from harken.doctor.check_result import CheckWarning
from harken_memory import embedding

KEYWORDS_ONLY = "Memories, skills and operations are searched by keywords only"


def check_recall(settings: MemorySettings) -> str:
    """Return whether search uses embeddings or only keywords, as a description.

    Raise CheckWarning if `settings` names an embedding model but onnxruntime is not installed.
    """
    model_name = settings.embedding_model
    if model_name is None:
        return f"{KEYWORDS_ONLY}, as set under [memory]."
    if not embedding.is_runtime_installed():
        cause = f"{KEYWORDS_ONLY}, because onnxruntime is not installed."
        remediation = (
            "It has no build for Intel Macs or macOS before 14; elsewhere, install Harken again. "
            '`embedding = "none"` under [memory] turns this warning off.'
        )
        raise CheckWarning(cause, remediation)
    if not embedding.is_model_on_disk(model_name):
        return f"{KEYWORDS_ONLY}, until {model_name} is on this machine. A model is downloaded on first need."
    return f"Memories, skills and operations are searched by keywords and by meaning, with {model_name}."
