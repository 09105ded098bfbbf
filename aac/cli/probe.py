"""Print what torch can do here, as JSON. Run apart from `aac doctor`, since importing can crash."""

import json
from importlib import import_module
from typing import Any


def probe() -> dict[str, Any]:
    for name in ("torch", "torchaudio", "soundfile"):
        try:
            import_module(name)
        except Exception as error:
            return {"broken": name, "cause": f"{type(error).__name__}: {error}"}
    import torch

    from aac.training.hardware import native_precision

    gpus = []
    for device in (torch.device("cuda", index) for index in range(torch.cuda.device_count())):
        try:
            torch.ones(2, device=device).sum().item()
        except RuntimeError as error:
            return {"gpu_fault": str(error), "cpu": native_precision(torch.device("cpu"))}
        card = torch.cuda.get_device_properties(device)
        gpus.append(f"{card.name}, {card.total_memory / 2**30:.0f} GiB, {native_precision(device)}")
    return {"gpus": gpus, "cuda": torch.version.cuda, "cpu": native_precision(torch.device("cpu"))}


if __name__ == "__main__":
    print(json.dumps(probe()))
