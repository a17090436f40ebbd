"""What stopping early and half precision save, on a 30-layer decoder."""

import json
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

from statements import sums

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def seconds_by_layer(repeats: int = 2) -> dict[int, float]:
    """The best time to read the texts, with the model loaded."""
    from transformers import AutoModel, AutoTokenizer

    import probing

    model = AutoModel.from_pretrained(MODEL, dtype="float32")
    tokenizer, texts = AutoTokenizer.from_pretrained(MODEL), sums().statement[:600]
    seconds: dict[int, list[float]] = {6: [], 30: []}
    for layer in [*seconds] * repeats:
        start = time.perf_counter()
        probing.activations(texts, model, layer, tokenizer=tokenizer)
        seconds[layer].append(time.perf_counter() - start)
    return {layer: min(each) for layer, each in seconds.items()}


def added_megabytes(dtype: str) -> float:
    """The peak of loading and running the model, above that of importing the libraries."""
    from transformers import LlamaForCausalLM  # noqa: F401

    import probing.encoders.transformer.text_reading

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    probing.activations(sums().statement[:20], MODEL, -1, dtype=dtype)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024  # kB on Linux


def measure() -> dict[str, float]:
    megabytes = {}
    for dtype in ("float32", "bfloat16"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            megabytes[dtype] = fresh.submit(added_megabytes, dtype).result()
    seconds = seconds_by_layer()
    return {
        **{f"layer_{layer}_seconds": each for layer, each in seconds.items()},
        "layer_6_share_of_time": seconds[6] / seconds[30],
        **{f"{dtype}_megabytes": each for dtype, each in megabytes.items()},
        "bfloat16_share_of_memory": megabytes["bfloat16"] / megabytes["float32"],
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
