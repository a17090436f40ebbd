"""From sentences to a report: is part of speech decodable from mBERT's layers 0 and 6?

It reads the bundled, model-labelled sample. Put your own sentences and labels in their place.
"""

from importlib.resources import files

import probing

text = (files("probing.corpus") / "sample/en/en_sample-ud-train.conllu").read_text("utf-8")
rows = [
    [line.split("\t") for line in block.splitlines() if not line.startswith("#")]
    for block in text.strip().split("\n\n")
]
sentences = [[row[1] for row in sentence] for sentence in rows]
tags = [row[3] for sentence in rows for row in sentence]

result = probing.evaluate(
    probing.embed(sentences, layers=[0, 6]),
    tags,
    words=[word for sentence in sentences for word in sentence],
    groups=[number for number, sentence in enumerate(sentences) for _ in sentence],
    layers=[0, 1],
    max_steps=500,
    seeds=[73, 421],
)
print(result)
print("Recommended:", result.recommended.name)
print("Report:", result.report("outputs/example"))
