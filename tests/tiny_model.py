"""A real BERT, small enough to build in a test."""

import string
from pathlib import Path

CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "àâçéèêëîïôùûüœáíñóú¿¡É"


def make_tiny_model(folder):
    """Save a seeded random BERT (2 layers, 32 wide) whose pieces are single characters."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizerFast

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS]
    pieces += [f"##{character}" for character in CHARACTERS]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", encoding="utf-8")
    BertTokenizerFast(str(folder / "vocab.txt"), do_lower_case=False).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(pieces),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    return folder
