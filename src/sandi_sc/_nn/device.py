"""The one `device` option."""

import torch


def resolve_device(device: str = "auto") -> torch.device:
    """Turn `"auto"`, `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"` into a device that this machine has."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["cuda"] * bool(present) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = str(device).lower()
    if name != "auto" and name not in present:
        raise ValueError(f"`device` is {device!r}, but this machine has only: auto, {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)
