from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from pydantic import ValidationError

from probing.corpus import CorpusSpec, LangSpec, TargetSpec
from probing.engine.sources.texts import TableSpec

CONF = Path(__file__).parents[2] / "conf"
SCHEMAS = {"lang": LangSpec, "corpus": CorpusSpec, "target": TargetSpec}
OPTIONS = {f"{group}/{path.stem}" for group in SCHEMAS for path in (CONF / group).glob("*.yaml")}
REQUIRED = {
    "corpus/flair": ["corpus._target_=a.B", "+corpus.column_format={0:text,1:ner}"],
    "target/feature": ["target.feature=Case"],
}


def composed(option, *overrides):
    group = option.split("/")[0]
    with initialize_config_dir(str(CONF), version_base=None):
        schema = TableSpec if option in ("corpus/table", "corpus/edges") else SCHEMAS[group]
        return schema(**compose(option, list(overrides))[group])


@pytest.mark.parametrize("option", sorted(OPTIONS - {"corpus/synthetic"}))
def test_every_config_fits_its_schema_and_is_hashable(option):
    assert len({composed(option, *REQUIRED.get(option, [])) for _ in range(2)}) == 1


def test_keys_beside_a_flair_target_are_its_arguments():
    spec = composed("corpus/flair", *REQUIRED["corpus/flair"], "+corpus.data_folder='~/ner'")
    folder = str(Path.home() / "ner")
    assert spec.arguments == {"column_format": {0: "text", 1: "ner"}, "data_folder": folder}
    assert type(spec.arguments["column_format"]) is dict


def test_no_is_norwegian():
    assert composed("lang/custom", "lang.code=no").code == "no"


@pytest.mark.parametrize(("value", "root"), [("~/ud", Path.home() / "ud"), ("", None)])
def test_the_root_comes_from_the_environment(monkeypatch, value, root):
    monkeypatch.setenv("UD_ROOT", value)
    assert composed("corpus/ud").root == root


@pytest.mark.parametrize(
    ("schema", "values", "message"),
    [
        (LangSpec, {"code": False}, "for Norwegian write 'no' in quotes"),
        (LangSpec, {"code": "English"}, "language code"),
        (LangSpec, {"treebank": "my/folder"}, "use lang.path"),
        (LangSpec, {"treebank": "UD_English-EWT", "path": "mine"}, "lang=custom lang.path"),
        (LangSpec, {"treebank": "UD_English-EWT", "code": "te"}, "not the language of"),
        (LangSpec, {"pth": "mine"}, "Extra inputs"),
        (CorpusSpec, {"max_sentences": True}, "valid integer"),
        (CorpusSpec, {"max_sentences": 0}, "greater than 0"),
        (CorpusSpec, {"split": 1}, "valid boolean"),
        (CorpusSpec, {"split_seed": 3}, "no effect without corpus.split=true"),
        (CorpusSpec, {"kind": "sample", "root": "ud"}, "corpus.root has no effect"),
        (CorpusSpec, {"_target_": "a.B"}, "use corpus=flair"),
        (CorpusSpec, {"header": True}, "use corpus=columns"),
        (CorpusSpec, {"kind": "flair"}, "needs a class"),
        (CorpusSpec, {"kind": "columns", "columns": ["text", "ner"]}, "one of them word"),
        (CorpusSpec, {"kind": "columns", "columns": ["word", "head"]}, "only from CoNLL-U"),
        (TargetSpec, {"kind": "feature"}, "target.feature=Case"),
        (TargetSpec, {"feature": "Case"}, "use target=feature"),
    ],
)
def test_bad_or_ignored_values_are_refused(schema, values, message):
    with pytest.raises(ValidationError, match=message):
        schema(**values)
